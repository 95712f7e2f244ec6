package metal

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/unguarded"
)

// TestMain lets the test binary be a Metal program that knows nothing of faults:
//
//	metal.test engine|control PROMPT TOKENS
func TestMain(m *testing.M) {
	startStandIn()
	if len(os.Args) != 4 || (os.Args[1] != "engine" && os.Args[1] != "control") {
		os.Exit(m.Run())
	}
	if err := complete(context.Background(), os.Args[1] == "engine", os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// complete prints the built-in model's reply to a prompt.
func complete(ctx context.Context, guarded bool, prompt, tokens string) error {
	file, err := engine.Open(ctx, "builtin", nil)
	if err != nil {
		return err
	}
	request := engine.Request{IgnoreEOS: true}
	if request.Prompt, err = file.Prompt(prompt); err != nil {
		return err
	}
	if request.MaxTokens, err = strconv.Atoi(tokens); err != nil {
		return err
	}
	d, err := openInProgram()
	if err != nil {
		return err
	}
	defer d.Close()
	config := engine.Config{Path: device.PathStep, Timeout: never}
	if guarded {
		return completeGuarded(ctx, file, d, config, request)
	}
	control, err := unguarded.Load(file, d, config)
	if err != nil {
		return err
	}
	fmt.Print(file.Text(slices.Collect(control.Generate(ctx, request))))
	return nil
}

func completeGuarded(ctx context.Context, file *engine.File, d device.Device, config engine.Config, request engine.Request) error {
	model, err := engine.Load(ctx, file, d, config)
	if err != nil {
		return err
	}
	session, err := model.NewSession(0)
	if err != nil {
		return err
	}
	for token, err := range session.Generate(ctx, request).Tokens() {
		if err != nil {
			return err
		}
		fmt.Print(token.Text)
	}
	return nil
}
