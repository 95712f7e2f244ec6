package jinja

import (
	"slices"
	"strconv"
	"strings"
)

func batch(r *run, value any, a arguments) any {
	batches, size, filler := r.sequence(generatorKind), max(integer(a.need(0, "linecount")), 1), a.get(1, "fill_with", nil)
	for items := range slices.Chunk(r.items(value), size) {
		one := r.sequence(listKind, items...)
		for filler != nil && len(one.items) < size {
			r.push(one, filler)
		}
		r.push(batches, one)
	}
	return batches
}

func items(r *run, value any, _ arguments) any {
	if is[undefined](value) {
		return r.sequence(generatorKind)
	}
	return r.sequence(generatorKind, r.pairs(as[*dict](value)).items...)
}

func reverse(r *run, value any, _ arguments) any {
	if !is[string](value) {
		value = &sequence{generatorKind, r.items(value)}
	}
	return r.slice(value, nil, nil, -1)
}

func (r *run) each(kind sequenceKind, items []any, change func(any) any) *sequence {
	changed := r.sequence(kind)
	for _, item := range items {
		r.push(changed, change(item))
	}
	return changed
}

// follow looks up an attribute argument: none, an index, or a path such as "a.0.b".
func (r *run) follow(value, attribute any) any {
	if r.step(1); attribute == nil {
		return value
	}
	for key := range strings.SplitSeq(r.text(attribute), ".") {
		r.step(2 + len(key)/8)
		if i, err := strconv.Atoi(key); err == nil {
			value = r.item(value, i)
		} else {
			value = r.item(value, key)
		}
	}
	return value
}

func join(r *run, value any, a arguments) any {
	parts := r.each(listKind, r.items(value), func(item any) any { return r.follow(item, a.get(1, "attribute", nil)) })
	return r.join(parts.items, r.text(a.get(0, "d", "")))
}

// itemsIfAny takes none for an empty list, as map and select do.
func (r *run) itemsIfAny(value any) []any {
	if !truth(value) {
		return nil
	}
	return r.items(value)
}

func mapItems(r *run, value any, a arguments) any {
	return r.each(generatorKind, r.itemsIfAny(value), func(item any) any {
		if len(a.positional) > 0 {
			return withoutMarkup(r.filter(as[string](a.positional[0]), item, a.after(1)))
		}
		item = r.follow(item, a.need(0, "attribute"))
		if fallback := a.get(1, "default", nil); fallback != nil && is[undefined](item) {
			return fallback
		}
		return item
	})
}

// choose keeps the items for which a test, of them or of an attribute, is as wanted.
func choose(wanted, byAttribute bool) filter {
	return func(r *run, value any, a arguments) any {
		var attribute any
		if byAttribute {
			attribute, a = a.need(0, "attribute"), a.after(1)
		}
		return r.keep(r.itemsIfAny(value), func(item any) bool {
			item = r.follow(item, attribute)
			if len(a.positional) == 0 {
				return truth(item) == wanted
			}
			return r.test(as[string](a.positional[0]), item, a.after(1)) == wanted
		})
	}
}

// sortKey is what an item is compared by.
func (r *run) sortKey(item, caseSensitive, attribute any) any {
	key := r.follow(item, attribute)
	if is[string](key) && !truth(caseSensitive) {
		return r.filter("lower", key, arguments{})
	}
	return key
}

func (r *run) orderBy(caseSensitive, attribute any) func(x, y any) int {
	return func(x, y any) int {
		return r.order(r.sortKey(x, caseSensitive, attribute), r.sortKey(y, caseSensitive, attribute))
	}
}

func sortItems(r *run, value any, a arguments) any {
	sorted, order := r.sequence(listKind, r.items(value)...), r.orderBy(a.get(1, "case_sensitive", false), a.get(2, "attribute", nil))
	slices.SortStableFunc(sorted.items, func(x, y any) int {
		if truth(a.get(0, "reverse", false)) {
			return order(y, x)
		}
		return order(x, y)
	})
	return sorted
}

func sortDict(r *run, value any, a arguments) any {
	column := integer(a.get(1, "by", "key") == "value")
	return sortItems(r, r.pairs(as[*dict](value)), arguments{positional: []any{a.get(2, "reverse", false), a.get(0, "case_sensitive", false), column}})
}

func extreme(pick func([]any, func(x, y any) int) any) filter {
	return func(r *run, value any, a arguments) any {
		items := r.items(value)
		if len(items) == 0 {
			return undefined("the extreme of an empty list")
		}
		return pick(items, r.orderBy(a.get(0, "case_sensitive", false), a.get(1, "attribute", nil)))
	}
}

func unique(r *run, value any, a arguments) any {
	seen := r.dict()
	return r.keep(r.items(value), func(item any) bool {
		before := len(seen.keys)
		r.store(seen, r.repr(r.sortKey(item, a.get(0, "case_sensitive", false), a.get(1, "attribute", nil))), nil)
		return len(seen.keys) > before
	})
}
