package standalone

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/token"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sputter/sputter/analyzers/internal/baseline"
	"github.com/sputter/sputter/analyzers/internal/gosource"
	"github.com/sputter/sputter/analyzers/internal/rule"
	"github.com/sputter/sputter/internal/printable"
)

type finding struct {
	at       token.Position
	function string
	rule     rule.Name
	message  string
	edits    []edit
	unseen   bool // its file was not analysed
}

// An edit replaces a range of bytes in the finding's file.
type edit struct {
	start, end int
	text       string
}

func (s *survey) sortedFindings() []finding {
	return slices.SortedFunc(slices.Values(s.findings), func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.at.Filename, b.at.Filename), cmp.Compare(a.at.Line, b.at.Line),
			cmp.Compare(a.at.Column, b.at.Column), cmp.Compare(a.rule, b.rule))
	})
}

func (with settings) print(findings []finding, out io.Writer) error {
	type line struct {
		File     string    `json:"file"`
		Line     int       `json:"line"`
		Column   int       `json:"column"`
		Function string    `json:"function"`
		Rule     rule.Name `json:"rule"`
		Message  string    `json:"message"`
	}
	for _, f := range findings {
		var err error
		if name := with.relative(f.at.Filename); with.json {
			err = json.NewEncoder(out).Encode(line{name, f.at.Line, f.at.Column, f.function, f.rule, f.message})
		} else {
			_, err = fmt.Fprintf(out, "%s:%d:%d: %s: %s\n", printable.Line(name), f.at.Line, max(f.at.Column, 1), f.rule, printable.Line(f.message))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (with settings) relative(name string) string {
	if short, err := filepath.Rel(with.dir, name); err == nil && filepath.IsLocal(short) {
		return short
	}
	return name
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// notInBaseline applies the baseline to the files that the analyzer could not, and
// fails if a finding's module has none.
func (with settings) notInBaseline(findings []finding) ([]finding, error) {
	accepted := gosource.NewBaselines(with.baseline)
	var rest []finding
	for _, f := range findings {
		known, err := accepted.Take(f.at.Filename, f.function, f.rule)
		if err != nil {
			return nil, err
		}
		if !known || !f.unseen {
			rest = append(rest, f)
		}
	}
	return rest, nil
}

// recordBaseline writes the findings to the baseline of each module surveyed.
// It keeps the entries of other packages, and drops those of deleted files.
func (s *survey) recordBaseline(findings []finding, log io.Writer) error {
	byRoot := map[string][]baseline.Key{}
	for name := range s.files {
		root, _ := gosource.Locate(name)
		byRoot[root] = nil
	}
	recorded := 0
	for _, f := range findings {
		if root, name := gosource.Locate(f.at.Filename); f.rule != rule.BadSuppression {
			byRoot[root] = append(byRoot[root], baseline.Key{File: name, Function: f.function, Rule: f.rule})
			recorded++
		}
	}
	for _, root := range slices.Sorted(maps.Keys(byRoot)) {
		checked := func(name string) bool {
			if filepath.Ext(name) != ".go" {
				return false // its entries may be the scanner's
			}
			name = filepath.Join(root, name)
			_, err := os.Stat(name)
			return s.files[name] != nil || os.IsNotExist(err)
		}
		if err := baseline.Write(gosource.BaselinePath(root, s.writeBaseline), byRoot[root], checked); err != nil {
			return err
		}
	}
	fmt.Fprintf(log, "sputtervet: recorded %s in %s\n", count(recorded, "finding"), s.writeBaseline)
	return nil
}
