package interpose

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sputter/sputter/faultinject"
)

// A Hello is what an interposer says of itself.
type Hello struct {
	API string
	// Abilities is the kinds of fault that it obeys, and perhaps overcommit.
	Abilities []string
}

// overcommit is the ability of an API on which too much memory fails a
// submission, and not an allocation.
const overcommit = "overcommit"

func parseHello(text string) (Hello, error) {
	words := strings.Fields(strings.ToLower(text))
	if len(words) < 2 || words[0] != "1" {
		return Hello{}, errors.New(`this sputter expects "hello 1 API ABILITY..."`)
	}
	return Hello{words[1], words[2:]}, nil
}

func (h Hello) can(ability string) bool { return slices.Contains(h.Abilities, ability) }

// Expresses reports whether the interposer obeys the order that a fault gives.
func (h Hello) Expresses(f faultinject.Fault) bool {
	switch {
	case f.Kind != faultinject.Memory:
		return h.can(string(f.Kind))
	case h.can(overcommit):
		return h.can(string(faultinject.Fail))
	default:
		return h.can(string(faultinject.Alloc))
	}
}

// Hellos has one hello for each API that a program uses.
type Hellos []Hello

func (list Hellos) with(h Hello) Hellos {
	if slices.ContainsFunc(list, func(other Hello) bool { return other.API == h.API }) {
		return list
	}
	return append(list, h)
}

// Unable says why none of the interposers can express a fault, or is empty.
func (list Hellos) Unable(f faultinject.Fault) string {
	var names []string
	for _, h := range list {
		if h.Expresses(f) {
			return ""
		}
		names = append(names, h.API)
	}
	return fmt.Sprintf("the %s interposer cannot express %s", strings.Join(names, " or "), f.Kind)
}
