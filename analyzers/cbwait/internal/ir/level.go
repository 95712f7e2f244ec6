package ir

import (
	"go/constant"
	"go/token"
	"hash/crc32"

	"golang.org/x/tools/go/ssa"
)

// A Level is what is known of a number, truth value, string or reference. Nil,
// false and "" are all exactly 0.
type Level struct {
	Kind levelKind
	N    int64
}

type levelKind uint8

// How much is known.
const (
	Unknown levelKind = iota
	Exact
	nonzero
)

// The levels of nil, and of anything else.
var (
	Zero    = Exactly(0)
	NotZero = Level{Kind: nonzero}
)

// Exactly returns the level of n.
func Exactly(n int64) Level { return Level{Exact, n} }

// Truth returns the level of b.
func Truth(b bool) Level {
	if b {
		return Exactly(1)
	}
	return Zero
}

// IsSet reports whether l is known not to be zero.
func (l Level) IsSet() bool { return l.Kind == nonzero || l.Kind == Exact && l.N != 0 }

// Not negates l, as a truth value.
func (l Level) Not() Level {
	if l.Kind == Unknown {
		return l
	}
	return Truth(!l.IsSet())
}

// Join returns what is known of something that is either l or other.
func (l Level) Join(other Level) Level {
	switch {
	case l == other:
		return l
	case l.IsSet() && other.IsSet():
		return NotZero
	}
	return Level{}
}

// Compare returns what is known of "l op other".
func (l Level) Compare(op token.Token, other Level) Level {
	switch {
	case l.Kind == Exact && other.Kind == Exact:
		return Truth(constant.Compare(constant.MakeInt64(l.N), op, constant.MakeInt64(other.N)))
	case l == NotZero && other == Zero: // counts and lengths are not negative
		return Exactly(1).Compare(op, Zero)
	case l == Zero && other == NotZero:
		return Zero.Compare(op, Exactly(1))
	}
	return Level{}
}

// Mask applies a bitwise operator. Error is 5 and Completed is 4, so a status
// that is tested as a set of flags has Completed's bit either way.
func (l Level) Mask(op token.Token, other Level) Level {
	if l.Kind != Exact || other.Kind != Exact {
		return Level{}
	}
	return LevelOf(constant.BinaryOp(constant.MakeInt64(l.N), op, constant.MakeInt64(other.N)))
}

// ConstantLevel returns the level of v, which is unknown unless v is a constant.
func ConstantLevel(v ssa.Value) Level {
	literal, ok := v.(*ssa.Const)
	if !ok {
		return Level{}
	}
	return LevelOf(literal.Value)
}

// LevelOf returns the level of a constant. Nil is zero.
func LevelOf(v constant.Value) Level {
	if v == nil {
		return Zero
	}
	switch v.Kind() {
	case constant.Bool:
		return Truth(constant.BoolVal(v))
	case constant.String:
		return Exactly(int64(crc32.ChecksumIEEE([]byte(constant.StringVal(v)))))
	case constant.Int:
		if n, ok := constant.Int64Val(v); ok {
			return Exactly(n)
		}
	}
	return Level{}
}
