package faultinject_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
)

var update = flag.Bool("update", false, "rewrite the table of kinds in docs/faults.md")

func TestTheDocsHaveEveryKind(t *testing.T) {
	const path, heading = "../docs/faults.md", "| Kind | Keys | Effect |\n| --- | --- | --- |\n"
	table := heading
	for _, kind := range faultinject.Kinds() {
		keys, effect := kind.Doc()
		if effect == "" {
			t.Errorf("%s does not say what it does", kind)
		}
		if keys != "" {
			keys = "`" + strings.NewReplacer(" ", "`, `", "|", `\|`).Replace(keys) + "` "
		}
		table += fmt.Sprintf("| `%s` | %s| %s |\n", kind, keys, effect)
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written := regexp.MustCompile(regexp.QuoteMeta(heading) + `(\|.*\n)*`).Find(page)
	if string(written) == table {
		return
	}
	if !*update || written == nil {
		t.Fatalf("run go test ./faultinject -update: %s should have\n%s", path, table)
	}
	if err := os.WriteFile(path, []byte(strings.Replace(string(page), string(written), table, 1)), 0o644); err != nil {
		t.Fatal(err)
	}
}

// The parser lists a kind's keys when it refuses another, and the selectors start
// at phase or request.
func TestEveryKindDocumentsTheKeysThatItParses(t *testing.T) {
	valid := regexp.MustCompile(`\(valid: (.*?)(, )?(phase|request),`)
	for _, kind := range faultinject.Kinds() {
		_, err := faultinject.Parse(string(kind) + " zzz=1")
		parsed := strings.ReplaceAll(valid.FindStringSubmatch(err.Error())[1], ",", "")
		keys, _ := kind.Doc()
		if documented := regexp.MustCompile(`=\S*`).ReplaceAllString(keys, ""); documented != parsed {
			t.Errorf("%s documents the keys %q, and parses %q", kind, documented, parsed)
		}
	}
}

func TestAPlanMatchesSitesWithNoDevice(t *testing.T) {
	decode := faultinject.Work{Phase: device.PhaseDecode, Request: 1, Positions: device.Range{From: 7, To: 8}}
	sites := []faultinject.Site{
		0: {},
		1: {Work: []faultinject.Work{{Phase: device.PhaseLoad}}},
		2: {Work: []faultinject.Work{{Phase: device.PhasePrefill}, decode}, Layers: device.Range{To: 2}},
		3: {Kernels: []string{"copy", "ggml/Kernel_MUL_MV"}, Memory: 200},
		4: {Unit: faultinject.Allocation, Role: device.RoleKV, KVPositions: 64},
		5: {Unit: faultinject.Allocation, Memory: 101},
		6: {Unit: faultinject.Reply},
	}
	for spec, want := range map[string][]int{
		"fail":                                   {0},
		"fail nth=2 times=forever":               {2, 3},
		"fail phase=load times=9":                {1},
		"skip phase=decode request=1 position=7": {2},
		"skip phase=prefill request=1":           nil,
		"skip layer=1":                           {2},
		"skip layer=2":                           nil,
		"poison kernel=*kernel_mul_?v times=9":   {3},
		"alloc times=9":                          {4, 5},
		"alloc role=kv times=9":                  {4},
		"memory limit=100":                       {3, 5},
		"kv-limit tokens=63":                     {4},
		"kv-limit tokens=64":                     nil,
		"wire times=9":                           {6},
	} {
		plan := faultinject.NewPlan(0, faultinject.MustParse(spec))
		var got []int
		for i, site := range sites {
			if _, fired := plan.Match(site, nil); len(fired) > 0 {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, want) || plan.Fired()[0].Count != len(want) {
			t.Errorf("%q fired at %v and counts %v, want %v", spec, got, plan.Fired(), want)
		}
	}
}

func TestAPlanCountsNeitherWhatCannotBeDoneNorWhatFollowsItsEnd(t *testing.T) {
	plan := faultinject.NewPlan(0, faultinject.MustParse("skip times=9"), faultinject.MustParse("fail nth=2"))
	plan.Match(faultinject.Site{}, func(i int) bool { return i == 0 })
	if matched, fired := plan.Match(faultinject.Site{}, nil); !slices.Equal(matched, []int{0, 1}) || !slices.Equal(fired, []int{0}) {
		t.Errorf("matched %v and fired %v, want [0 1] and [0]", matched, fired)
	}
	plan.Lift()
	if matched, _ := plan.Match(faultinject.Site{}, nil); matched != nil || plan.Fired()[0].Count != 2 {
		t.Errorf("after the lift, matched %v and fired %v", matched, plan.Fired())
	}
}
