package program

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
)

// The placeholders.
const (
	promptMark = "{prompt}"
	tokensMark = "{max_tokens}"
	windowMark = "{ctx}"
	modelMark  = "{model}"
)

// defaultWindow is {ctx} for a request that sets none, and fits in it.
const defaultWindow = 4096

// takes reports whether an argument has a placeholder.
func (l *launcher) takes(mark string) bool {
	return slices.ContainsFunc(l.Args[1:], func(arg string) bool { return strings.Contains(arg, mark) })
}

// arguments is the command line for one request. What a placeholder stands for is
// not searched for placeholders.
func (l *launcher) arguments(ctx context.Context, e harness.Settings, r harness.Request) (args []string, err error) {
	prompt, model := r.Prompt, ""
	if l.takes(promptMark) && r.PromptTokens > 0 {
		if prompt, err = l.filler(ctx, e.Model, r.PromptTokens); err != nil {
			return nil, err
		}
	}
	if l.takes(modelMark) {
		if model, err = engine.Locate(ctx, cmp.Or(e.Model, "builtin"), l.Progress); err != nil {
			return nil, err
		}
	}
	replacer := strings.NewReplacer(
		promptMark, prompt, tokensMark, strconv.Itoa(r.MaxTokens), windowMark, strconv.Itoa(window(e, r)), modelMark, model)
	args = slices.Clone(l.Args)
	for i := 1; i < len(args); i++ {
		args[i] = replacer.Replace(args[i])
	}
	return args, nil
}

func window(e harness.Settings, r harness.Request) int {
	return cmp.Or(r.Ctx, e.Ctx, max(defaultWindow, r.PromptTokens+r.MaxTokens))
}

// filler is prose of n tokens. If sputter cannot read the model's tokenizer, they
// are the built-in model's.
func (l *launcher) filler(ctx context.Context, model string, n int) (string, error) {
	file, err := engine.Open(ctx, cmp.Or(model, "builtin"), l.Progress)
	if err != nil {
		if file, err = engine.Open(ctx, "builtin", nil); err != nil {
			return "", err
		}
	}
	defer file.Close()
	// One token may be only BOS, and a program needs some text.
	ids, err := file.Filler(max(n, 2))
	return file.Text(ids), err
}

// promptLength is the positions that a request's prompt takes in the program, or
// 0 if that cannot be known.
func (l *launcher) promptLength(ctx context.Context, e harness.Settings, r harness.Request) int {
	knownModel := l.takes(modelMark) || cmp.Or(e.Model, "builtin") != "builtin"
	if !l.takes(promptMark) || !knownModel {
		return 0
	}
	file, err := engine.Open(ctx, cmp.Or(e.Model, "builtin"), l.Progress)
	if err != nil {
		return 0
	}
	defer file.Close()
	r.Chat = false // the program is given the bare text
	ids, _ := r.Tokens(file)
	return len(ids)
}
