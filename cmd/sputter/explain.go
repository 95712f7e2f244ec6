package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/sputter/sputter/cmd/sputter/internal/diagnose"
	"github.com/sputter/sputter/cmd/sputter/internal/glossary"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/scenarios"
)

type explainCommand struct {
	Subject string   `arg:"" name:"file|word" help:"A log, - for standard input, a message in quotes, or a word of sputter's."`
	Program []string `arg:"" optional:"" passthrough:"partial" name:"-- command" help:"Your program, to put into the commands that are printed. It is not run."`

	JSON bool `xor:"format" help:"Print JSON."`
	TOML bool `xor:"format" help:"Print a scenario file that replays the log's failure."`
}

func (*explainCommand) Help() string {
	return `The exit status is 1 if a log shows no failure that sputter knows.

Examples:

	sputter explain server.log
	journalctl -u ollama | sputter explain -
	sputter explain server.log -- ./engine -p Hello
	sputter explain server.log --toml > regression.toml
	sputter explain readback`
}

func (e *explainCommand) Run(c *console) error {
	if len(e.Program) > 0 {
		if e.Program[0] != "--" || len(e.Program) == 1 {
			return errors.New("explain takes one log or word, and then -- and a program: put a message of several words in quotes")
		}
		e.Program = e.Program[1:]
	}
	if e.Subject == "-" {
		return e.explainLog(c, c.stdin)
	}
	if info, err := os.Stat(e.Subject); err != nil || info.IsDir() {
		if entries := define(e.Subject); len(entries) > 0 {
			return e.printEntries(c, entries)
		}
		if found, _ := diagnose.Read(strings.NewReader(e.Subject)); len(found) > 0 { // a string cannot fail
			return e.printFindings(c, found)
		}
		if errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("%.100q is no file, no word of the glossary (docs/glossary.md) and no message that sputter knows", e.Subject)
		}
	}
	log, err := interruptible(c, func() (*os.File, error) { return os.Open(e.Subject) })
	if err != nil {
		return err
	}
	defer log.Close()
	return e.explainLog(c, log)
}

// define looks a word up in the glossary, the catalogue and Metal's errors. Of
// key=value, it takes the key.
func define(word string) []glossary.Entry {
	if key, _, _ := strings.Cut(word, "="); len(strings.Fields(word)) == 1 {
		word = key
	}
	entries := glossary.Define(word)
	if s, err := scenarios.Get(word); err == nil {
		entries = append(entries, glossary.Entry{Word: s.Name, Class: "scenario", Meaning: s.Title + ". " + s.Symptom + "."})
	}
	if f, err := faultinject.Parse("fail error=" + word); err == nil && strings.EqualFold(f.Error, word) {
		entries = append(entries, glossary.Entry{Word: f.Error, Class: "value of error=", Meaning: "A command buffer ends in " + f.MetalError().Error() + "."})
	}
	return entries
}

func (e *explainCommand) printEntries(c *console, entries []glossary.Entry) error {
	if e.TOML {
		return errors.New("--toml needs a log, not a word")
	}
	for _, entry := range entries {
		switch {
		case e.JSON:
			if err := c.printJSON(entry); err != nil {
				return err
			}
		case entry.Fix != "":
			fmt.Fprintf(c.stdout, "%s (%s)\n  holds when   %s\n  if violated  %s\n  usual fix    %s\n", entry.Word, entry.Class, entry.Meaning, entry.Wrong, entry.Fix)
		default:
			fmt.Fprintf(c.stdout, "%s (%s)\n  %s\n", entry.Word, entry.Class, entry.Meaning)
		}
	}
	return nil
}

func (e *explainCommand) explainLog(c *console, log io.Reader) error {
	found, err := interruptible(c, func() ([]diagnose.Finding, error) { return diagnose.Read(log) })
	if err != nil {
		return err
	}
	return e.printFindings(c, found)
}

// An explanation gives the faults, scenarios and command of the first finding.
type explanation struct {
	Faults    []string           `json:"faults"`
	Scenarios []string           `json:"scenarios"`
	Command   string             `json:"command"`
	Findings  []diagnose.Finding `json:"findings"`
}

func (e *explainCommand) printFindings(c *console, found []diagnose.Finding) error {
	switch {
	case len(found) == 0:
		if e.JSON {
			_ = c.printJSON(explanation{[]string{}, []string{}, "", []diagnose.Finding{}}) // stdout keeps its error
		}
		fmt.Fprintln(c.stderr, "sputter: the log shows no GPU error, refused allocation, NaN, bad token or full context that sputter knows")
		return errReported
	case e.JSON:
		first := &found[0]
		command := engineReplay(first)
		if own := e.programCommands(first); len(e.Program) > 0 {
			command = own[0]
		}
		return c.printJSON(explanation{first.Faults, first.Scenarios, command, found})
	case e.TOML:
		s, err := e.scenario(&found[0])
		if err != nil {
			return err
		}
		return printTOML(c, []*harness.Scenario{s})
	}
	for i, f := range found {
		row := func(label string, values ...string) {
			for _, value := range values {
				fmt.Fprintf(c.stdout, "  %-13s %s\n", label, value)
				label = ""
			}
		}
		if i > 0 {
			fmt.Fprint(c.stdout, "\nAlso: ")
		}
		fmt.Fprintln(c.stdout, f.What)
		row(fmt.Sprint("line ", f.Line), f.Evidence)
		row("what follows", f.Sees)
		row("fault", f.Faults...)
		row("scenarios", strings.Join(f.Scenarios, ", "))
		row("seen in", f.Source)
		row("replay it", engineReplay(&f))
		row("your program", e.programCommands(&f)...)
	}
	return nil
}

// engineReplay is the command that replays a finding on sputter's engine.
func engineReplay(f *diagnose.Finding) string {
	if len(f.Faults) == 0 {
		return "sputter replay " + f.Scenarios[0]
	}
	return `sputter replay --fault "` + strings.Join(f.Faults, `" --fault "`) + `"`
}

// programFault is a finding's fault without the keys that only sputter's engine has.
func programFault(f *diagnose.Finding) string {
	switch words := strings.Fields(f.Faults[0]); faultinject.Kind(words[0]) {
	case faultinject.Fail:
		return "fail " + words[1]
	case faultinject.Pick:
		return "poison"
	default:
		return words[0]
	}
}

// programCommands put a finding's fault into the user's program: once, and then
// at every site.
func (e *explainCommand) programCommands(f *diagnose.Finding) []string {
	program := " -- " + cmp.Or(shellLine(e.Program), "COMMAND")
	if !needsFault(f) {
		// Only a server can show what it does with a full window.
		if !strings.Contains(program, "{port}") {
			program = " --url URL --ctx N"
		}
		return []string{"sputter replay prompt-too-long kv-overflow" + program}
	}
	fault, sweep := programFault(f), "sputter sweep"
	if !faultinject.MustParse(fault).Reported() {
		sweep += " --silent"
	}
	return []string{`sputter replay --fault "` + fault + `"` + program, sweep + program}
}

// needsFault is false for a want of room, which long requests bring about in any engine.
func needsFault(f *diagnose.Finding) bool {
	return len(f.Faults) > 0 && f.Kind() != string(faultinject.KVLimit)
}

// scenario is for the user's program, if one is given. It holds none of the log's text.
func (e *explainCommand) scenario(f *diagnose.Finding) (*harness.Scenario, error) {
	faults := f.Faults
	if len(e.Program) > 0 && needsFault(f) {
		faults = []string{programFault(f)}
	} else if len(faults) == 0 {
		return scenarios.Get(f.Scenarios[0])
	}
	s := defaultScenario()
	s.Title, s.Symptom, s.Source = f.What, f.Sees, f.Source
	for _, spec := range faults {
		s.Faults = append(s.Faults, faultinject.MustParse(spec))
	}
	return s, nil
}
