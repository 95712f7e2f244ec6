package main

import (
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/program"
	"github.com/sputter/sputter/scenarios"
)

// programFlags are for the program that follows --, or the server at --url.
type programFlags struct {
	URL        string   `placeholder:"URL" group:"Another program" help:"Test an OpenAI-compatible server that is already running, with no faults. --ctx gives its window, and -m its model's name."`
	Ignore     []string `sep:"none" placeholder:"REGEX" group:"Another program" help:"Remove what matches from its output, such as timings. Repeatable."`
	AllowAbort bool     `group:"Another program" help:"Accept SIGABRT as its report of a fault."`
	Timeout    deadline `placeholder:"D" group:"Another program" help:"How long a run, a start or a reply may take (default: ten clean ones, plus --gpu-timeout under a stall; 10s at least)."`

	program []string
}

// A programTaker is a command that can be given a program.
type programTaker interface{ setProgram(args []string) error }

// splitProgram takes the program off a command line. After --, the name or the
// file of a scenario is still a scenario.
func splitProgram(args []string) (own, program []string) {
	at := slices.Index(args, "--")
	if at < 1 || !slices.Contains([]string{"replay", "sweep", "fuzz", "ladder"}, args[0]) || at == len(args)-1 || isScenario(args[at+1]) {
		return args, nil
	}
	return args[:at], args[at+1:]
}

func isScenario(name string) bool {
	if _, err := scenarios.Get(name); err == nil || strings.EqualFold(filepath.Ext(name), ".toml") {
		return true
	}
	if _, err := exec.LookPath(name); err == nil {
		return false
	}
	_, err := harness.ReadFile(name)
	return err == nil
}

func (f *programFlags) setProgram(args []string) error {
	if f.program = args; f.programTarget() == "" && len(f.judging()) > 0 {
		return errors.New("--ignore, --allow-abort and --timeout are for a program: give it after --")
	}
	return nil
}

// judging is the flags that were given, as arguments.
func (f *programFlags) judging() (args []string) {
	if f.URL != "" {
		args = append(args, "--url="+f.URL)
	}
	for _, pattern := range f.Ignore {
		args = append(args, "--ignore="+pattern)
	}
	if f.AllowAbort {
		args = append(args, "--allow-abort")
	}
	if f.Timeout > 0 {
		args = append(args, "--timeout="+time.Duration(f.Timeout).String())
	}
	return args
}

// programTarget names the target that runs the program, or is empty if there is none.
func (f *programFlags) programTarget() string {
	switch {
	case f.URL != "" || f.takes("{port}"):
		return "openai"
	case f.program != nil:
		return "command"
	}
	return ""
}

func (f *programFlags) takes(placeholder string) bool {
	return f.program != nil && slices.ContainsFunc(f.program[1:], func(arg string) bool {
		return strings.Count(arg, placeholder) > strings.Count(arg, "$"+placeholder) // the latter is a shell's
	})
}

func (f *programFlags) openProgram(c *console) (harness.Target, error) {
	return program.New(c.ctx, program.Options{
		Args: f.program, URL: f.URL, Ignore: f.Ignore, AllowAbort: f.AllowAbort, Timeout: time.Duration(f.Timeout), Progress: c.stderr,
	})
}

// flagScenario is what the flags override when no scenario is named.
func (f *programFlags) flagScenario() *harness.Scenario {
	s := defaultScenario()
	if f.program != nil {
		s.Name = filepath.Base(f.program[0])
	} else if f.URL != "" {
		s.Name = "server"
	}
	return s
}

// record puts the program in a scenario, for a reader of its file.
func (f *programFlags) record(s *harness.Scenario) {
	if f.programTarget() != "" {
		s.Target, s.Command, s.CommandFlags = f.programTarget(), f.program, f.judging()
	}
}
