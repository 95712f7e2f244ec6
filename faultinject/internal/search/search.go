// Package search is how a kind of fault tells sweep and fuzz what to try. Faults
// pass through it as text, since package faultinject imports it.
package search

import (
	"math/rand/v2"
	"time"
)

// Spaces has the space of each kind, by its name. Package faultinject fills it.
var Spaces = map[string]Space{}

// A Space is the faults of one kind that are worth trying.
type Space struct {
	// Sweep lists its effects. Each silent one is apart from the rest, so that
	// asking for them only adds cases.
	Sweep func(Subject) []Effect
	// Draw gives the keys of a random fault, with no selectors. It is nil for a
	// kind that has no keys.
	Draw func(Dice, Subject) string
	// Favour is how many extra chances the kind has of being drawn.
	Favour int
}

// A Subject is what a search knows of the model under test.
type Subject struct {
	Vocabulary, Width, Layers int
	// Experts is how many a layer has, or 0 if the model is no mixture.
	Experts int
	// Weights is their size in bytes, or 0 if it is not known.
	Weights int
	// Deadline is how long a command buffer may take.
	Deadline time.Duration
}

// Row is row n of a layer's last matrix, or the nearest that there is. In a mixture
// that matrix is the router, which has a row and a logit for each expert.
func (s Subject) Row(n int) int {
	if s.Experts > 0 {
		return min(n, s.Experts-1)
	}
	return n
}

// An Effect is one thing that can go wrong. Its variants have the same sites, so
// that any of them can stand for the rest.
type Effect struct {
	Spread   Spread
	Variants []string
}

// A Spread is how an effect divides a command buffer into sites.
type Spread int

// The spreads.
const (
	Whole Spread = iota
	ByRow
	ByLayer
	ByMatrix // by layer, and the output matrix too
)

// Of is an effect with this spread.
func (s Spread) Of(variants ...string) Effect { return Effect{s, variants} }

// Only is the Sweep of a kind whose effects do not depend on the model.
func Only(effects ...Effect) func(Subject) []Effect {
	return func(Subject) []Effect { return effects }
}

// Dice draw one case of a fuzz.
type Dice struct{ *rand.Rand }

// OneIn is true once in n times.
func (d Dice) OneIn(n int) bool { return d.IntN(n) == 0 }

// OneOf draws a value. One that is listed twice is twice as likely.
func OneOf[T any](d Dice, values ...T) T { return values[d.IntN(len(values))] }

// Between is as likely to fall in any doubling from low to high as in another.
func (d Dice) Between(low, high int) int {
	doublings := 0
	for low<<(doublings+1) < high {
		doublings++
	}
	from := low << d.IntN(doublings+1)
	return from + d.IntN(min(2*from, high)-from+1)
}

// Row draws a value for row=.
func (d Dice) Row() any { return OneOf[any](d, "all", "all", d.Between(1, 8)-1) }
