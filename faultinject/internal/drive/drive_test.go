package drive_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sputter/sputter/faultinject/internal/drive"
)

// A counter makes one token a step, up to three, and notes when it starts and ends.
type counter struct {
	turn        drive.Turn
	now         *int
	made, taken int
	running     bool
	story       string
}

func (c *counter) Turn() drive.Turn { return c.turn }
func (c *counter) Tokens() int      { return c.taken }
func (c *counter) Ended() bool      { return !c.running }

func (c *counter) Start(context.Context) error {
	c.running, c.story = true, fmt.Sprint(*c.now)
	return nil
}

func (c *counter) Leave(context.Context) {
	c.running, c.story = false, fmt.Sprintf("%s-%d(left)", c.story, *c.now)
}

func (c *counter) Receive(context.Context) bool {
	if c.taken == c.made {
		return false
	}
	if c.taken++; c.taken == 3 {
		c.running, c.story = false, fmt.Sprintf("%s-%d", c.story, *c.now)
	}
	return true
}

func TestRequestsStartAndEndAtTheirSteps(t *testing.T) {
	for want, turns := range map[string][]drive.Turn{
		"0-3 3-6":             {{}, {}},
		"0-3 1-4 4-7":         {{}, {JoinAt: new(1)}, {}},
		"0-3 3-6 0-3":         {{Session: "a"}, {Session: "a", JoinAt: new(1)}, {Session: "b", JoinAt: new(0)}},
		"0-2(left) 2-2(left)": {{CancelAfter: new(2)}, {CancelAfter: new(0)}},
		"3-6 0-3":             {{JoinAt: new(1 << 30)}, {JoinAt: new(5)}}, // idle steps are passed over
	} {
		now := 0
		var calls []*counter
		for _, turn := range turns {
			calls = append(calls, &counter{turn: turn, now: &now})
		}
		err := drive.Run(t.Context(), calls, func(context.Context) (worked bool, _ error) {
			for _, c := range calls {
				if c.running {
					c.made, worked = c.made+1, true
				}
			}
			if worked {
				now++
			}
			return worked, nil
		})
		var stories []string
		for _, c := range calls {
			stories = append(stories, c.story)
		}
		if got := strings.Join(stories, " "); err != nil || got != want {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}
