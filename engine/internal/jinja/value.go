package jinja

import (
	"slices"
	"strings"
)

// A value is nil, a bool, an int, a float64, a string, a *turn, a function, or
// one of these.
type (
	// undefined is the name that was not found. It is empty, and any other use fails.
	undefined string

	sequence struct {
		kind  sequenceKind
		items []any
	}

	// A dict keeps its keys in order. A nil one is empty.
	dict struct {
		keys   []any
		values map[any]any
	}

	namespace struct{ *dict }

	// markup comes from the safe filter, and escapes for HTML what is added to it.
	// Only + and set see it: [scope.eval] makes it a string.
	markup string
)

type sequenceKind int

const (
	listKind sequenceKind = iota
	tupleKind
	// What map, select and the like give is true even when it is empty.
	generatorKind
)

// What an item, and a dict or one of its keys, count for in memory.
const (
	itemSize = 48
	dictSize = 256
)

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func as[T any](value any) T {
	typed, ok := value.(T)
	if !ok {
		misuse(value, "is not "+describe(typed))
	}
	return typed
}

// misuse fails for a value that does not suit what is done with it.
func misuse(value any, complaint string) any {
	if name, ok := value.(undefined); ok {
		return fail("%.80q is undefined", string(name))
	}
	return fail("%s %s", describe(value), complaint)
}

func describe(value any) string {
	switch value.(type) {
	case nil:
		return "none"
	case bool:
		return "a boolean"
	case int:
		return "an integer"
	case float64:
		return "a float"
	case string:
		return "a string"
	case *sequence:
		return "a list"
	case *dict:
		return "a dict"
	case namespace:
		return "a namespace"
	case undefined:
		return "an undefined value"
	default:
		return "a function"
	}
}

func withoutMarkup(value any) any {
	if text, ok := value.(markup); ok {
		return string(text)
	}
	return value
}

func truth(value any) bool {
	switch v := value.(type) {
	case nil, undefined:
		return false
	case string:
		return v != ""
	case *sequence:
		return len(v.items) > 0 || v.kind == generatorKind
	case *dict:
		return len(v.keys) > 0
	}
	n, isNumber := float(value)
	return !isNumber || n != 0
}

// integer takes a boolean for 0 or 1, as does float.
func integer(value any) int {
	switch value {
	case true:
		return 1
	case false:
		return 0
	}
	return as[int](value)
}

func float(value any) (_ float64, isNumber bool) {
	switch v := value.(type) {
	case float64:
		return v, true
	case int, bool:
		return float64(integer(v)), true
	}
	return 0, false
}

func (r *run) sequence(kind sequenceKind, items ...any) *sequence {
	r.allocate(1, itemSize)
	return r.push(&sequence{kind: kind}, items...)
}

func (r *run) push(to *sequence, items ...any) *sequence {
	r.step(len(items))
	r.allocate(len(items), itemSize)
	to.items = append(to.items, items...)
	return to
}

func (r *run) keep(items []any, wanted func(any) bool) *sequence {
	kept := r.sequence(generatorKind)
	for _, item := range items {
		if r.step(1); wanted(item) {
			r.push(kept, item)
		}
	}
	return kept
}

// items is what a loop over a value visits. The caller must not change it.
func (r *run) items(value any) []any {
	switch v := value.(type) {
	case undefined:
		return nil
	case *dict:
		return v.keys
	case string:
		characters := r.sequence(listKind)
		for character := range strings.SplitSeq(v, "") {
			r.push(characters, character)
		}
		return characters.items
	}
	return as[*sequence](value).items
}

func (r *run) dict() *dict {
	r.allocate(1, dictSize)
	return &dict{values: map[any]any{}}
}

func isKey(value any) bool {
	_, isNumber := float(value)
	return isNumber || value == nil || is[string](value)
}

func (d *dict) get(key any) (any, bool) {
	if d == nil || !isKey(key) {
		return nil, false
	}
	value, ok := d.values[key]
	return value, ok
}

// lookUp is get for a key that the template made, which may be long.
func (r *run) lookUp(d *dict, key any) (any, bool) {
	if text, ok := key.(string); ok {
		r.scan(text)
	}
	return d.get(key)
}

// store sets a key, in a new dict if d is nil. So does update.
func (r *run) store(d *dict, key, value any) *dict {
	if r.step(1); d == nil {
		d = r.dict()
	}
	if !isKey(key) {
		misuse(key, "cannot be a key")
	}
	if _, known := r.lookUp(d, key); !known {
		r.allocate(2, itemSize)
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
	return d
}

func (r *run) update(d, from *dict) *dict {
	if d == nil {
		d = r.dict()
	}
	if from != nil {
		for _, key := range from.keys {
			r.store(d, key, from.values[key])
		}
	}
	return d
}

func (r *run) remove(d *dict, key, fallback any) any {
	value, ok := r.lookUp(d, key)
	if !ok {
		return fallback
	}
	delete(d.values, key)
	d.keys = r.keep(d.keys, func(other any) bool { return other != key }).items
	return value
}

func (r *run) pairs(d *dict) *sequence {
	pairs := r.sequence(listKind)
	for _, key := range d.keys {
		r.push(pairs, r.sequence(tupleKind, key, d.values[key]))
	}
	return pairs
}

// attribute is value.name, which prefers a method to a key.
func (r *run) attribute(value any, name string) any {
	if method := methodOf(value, name); method != nil {
		return method
	}
	return r.item(value, name)
}

// item is value[key], which prefers a key to a method.
func (r *run) item(value, key any) any {
	name, isName := key.(string)
	if is[bool](key) && !is[*dict](value) {
		key = integer(key)
	}
	switch v := value.(type) {
	case undefined:
		return misuse(v, "")
	case namespace:
		if found, ok := r.lookUp(v.dict, key); ok {
			return found
		}
	case *dict:
		if found, ok := r.lookUp(v, key); ok {
			return found
		}
	case *turn:
		return v.attribute(name)
	case *sequence:
		if i, ok := key.(int); ok && -len(v.items) <= i && i < len(v.items) {
			return v.items[(i+len(v.items))%len(v.items)]
		}
	case string:
		if i, ok := key.(int); ok {
			if runes := r.runes(v); -len(runes) <= i && i < len(runes) {
				return string(runes[(i+len(runes))%len(runes)])
			}
		}
	}
	if !isName {
		return undefined("an item of " + describe(value))
	}
	if method := methodOf(value, name); method != nil {
		return method
	}
	return undefined(name)
}

func (r *run) runes(text string) []rune {
	r.step(len(text) / 16)
	return []rune(text)
}

func (r *run) slice(value, start, stop, stride any) any {
	if text, ok := value.(string); ok {
		part := string(cut(r.runes(text), start, stop, stride))
		r.reserve(len(part))
		return part
	}
	whole := as[*sequence](value)
	return r.sequence(whole.kind, cut(whole.items, start, stop, stride)...)
}

// cut is Python's items[start:stop:stride].
func cut[T any](items []T, start, stop, stride any) []T {
	n, by := len(items), 1
	if stride != nil {
		by = max(min(integer(stride), n+1), -n-1)
	}
	// The bounds lie from first to last, in the order of travel.
	first, last := 0, n
	if by < 0 {
		first, last = n-1, -1
	} else if by == 0 {
		fail("the step of a slice is 0")
	}
	bound := func(given any, fallback int) int {
		if given == nil {
			return fallback
		}
		i := integer(given)
		if i < 0 {
			i += n
		}
		return max(min(i, max(first, last)), min(first, last))
	}
	from, to := bound(start, first), bound(stop, last)
	if by == 1 {
		return slices.Clip(items[from:max(from, to)])
	}
	var part []T
	for i := from; by > 0 && i < to || by < 0 && i > to; i += by {
		part = append(part, items[i])
	}
	return part
}
