package model

import (
	"testing"

	"github.com/sputter/sputter/engine/internal/builtin"
	"github.com/sputter/sputter/engine/internal/gguf"
)

// Two passes in flight on different goroutines can be checked in either order.
func TestALateConfirmationDoesNotClaimASlotThatWasTakenSince(t *testing.T) {
	source, err := gguf.Parse(builtin.Named("builtin-moe"))
	if err != nil {
		t.Fatal(err)
	}
	file, err := Read("mixture", source)
	if err != nil {
		t.Fatal(err)
	}
	slots := newSlots(file, 1)
	copiesFor := func(expert int) []Copy {
		places := make([]place, file.spec.Experts)
		places[expert].wanted = true
		copies, _ := slots.assign(0, places, nil)
		return copies
	}
	first, second := copiesFor(3), copiesFor(5)
	slots.Confirm(second)
	if len(copiesFor(5)) != 0 {
		t.Error("a confirmed expert is copied again")
	}
	slots.Confirm(first)
	if len(copiesFor(3)) != 1 {
		t.Error("the slot counts as holding an expert that was overwritten")
	}
}
