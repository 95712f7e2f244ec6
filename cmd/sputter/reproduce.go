package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sputter/sputter/cmd/sputter/internal/report"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/internal/printable"
)

// reproducer records the target in a scenario, and gives it as the file NAME.toml.
func (f *targetFlags) reproducer(name, target string, s *harness.Scenario) (report.Reproducer, error) {
	if s.Target = target; target == f.programTarget() {
		f.record(s)
	}
	text, err := s.TOML()
	name += ".toml"
	return report.Reproducer{Name: name, TOML: string(text), Command: f.replayCommand(target, operand(name))}, err
}

// operand keeps a file's name from reading as a flag.
func operand(path string) string {
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}

// replayCommand adds to replay's arguments what a scenario file cannot hold.
func (f *targetFlags) replayCommand(target string, args ...string) string {
	if target == f.programTarget() {
		words := slices.Concat([]string{"replay"}, args, f.judging())
		if f.program != nil {
			words = append(append(words, "--"), f.program...)
		}
		return commandLine(words)
	}
	words := []string{"replay", "--target", target}
	if target == "llama-server" {
		if f.ServerBin != "" {
			words = append(words, "--server-bin="+f.ServerBin)
		}
		if f.ServerFailsAtOnce {
			words = append(words, "--server-fails-at-once")
		}
		for _, arg := range f.ServerArg {
			words = append(words, "--server-arg="+arg)
		}
	}
	return commandLine(append(words, args...))
}

// overrides is the flags of a command line that change a scenario, as they were typed.
func overrides(command *kong.Context) []string {
	others := kong.Must(&struct {
		targetFlags
		reportFlags
		jsonFlag
		Trace, Silent bool
	}{}).Model.Flags
	var kept []string
	for args := command.Args; len(args) > 0 && args[0] != "--"; {
		name, _, joined := strings.Cut(args[0], "=")
		named := func(f *kong.Flag) bool { return name == "--"+f.Name || name == "-"+string(f.Short) }
		n, flags := 1, command.Flags()
		if i := slices.IndexFunc(flags, named); i >= 0 && !joined && !flags[i].IsBool() {
			n = 2
		}
		if strings.HasPrefix(name, "-") && !slices.ContainsFunc(others, named) {
			kept = append(kept, args[:n]...)
		}
		args = args[n:]
	}
	return kept
}

// commandLine is a run of sputter, as a shell would take it.
func commandLine(args []string) string { return "sputter " + shellLine(args) }

func shellLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shellWord(arg)
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w./-][\w./=:,-]*$`)

// shellWord quotes text so that it is one word, and is safe to print.
func shellWord(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case printable.Line(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	word := []byte("$'")
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\\' || b == '\'' {
			word = fmt.Appendf(word, `\%03o`, b)
		} else {
			word = append(word, b)
		}
	}
	return string(word) + "'"
}
