package main

import (
	"fmt"

	"github.com/sputter/sputter/cmd/sputter/internal/doctor"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/program"
)

type doctorCommand struct {
	jsonFlag
}

func (*doctorCommand) Help() string {
	return `Runs the built-in model on each device, and compares it with the scalar reference. It also says through which APIs faults can enter another program. Paste the output into a bug report. It exits with 1 if a device fails; one that this machine lacks is no failure.

Examples:

	sputter doctor
	sputter doctor --json`
}

func (d *doctorCommand) Run(c *console) error {
	open := func(name string) (device.Device, error) {
		return deviceFlags{Device: deviceName(name)}.openDevice(c)
	}
	report, err := doctor.Examine(c.ctx, version(), open, "scalar", "cpu", "metal")
	if err != nil {
		return err
	}
	report.AddInterposers(program.APIs(c.ctx))
	if d.JSON {
		err = c.printJSON(report)
	} else {
		_, err = fmt.Fprint(c.stdout, report)
	}
	if err == nil && !report.Healthy() {
		return errReported
	}
	return err
}
