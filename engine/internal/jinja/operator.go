package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

func (r *run) operate(operator string, left, right any) any {
	x, leftIsNumber := float(left)
	y, rightIsNumber := float(right)
	text, leftIsText := left.(string)
	switch {
	case operator == "~", operator == "+" && leftIsText && is[string](right):
		a, b := r.text(left), r.text(right)
		r.reserve(len(a) + len(b))
		return a + b
	case leftIsNumber && rightIsNumber && (is[float64](left) || is[float64](right) || operator == "/" || operator == "**" && y < 0):
		return floatArithmetic(operator, x, y)
	case leftIsNumber && rightIsNumber:
		return integerArithmetic(operator, integer(left), integer(right))
	case operator == "%" && leftIsText:
		if values, ok := right.(*sequence); ok && values.kind == tupleKind {
			return r.printf(text, values.items)
		}
		return r.printf(text, []any{right})
	case operator == "+" && is[*sequence](left) && is[*sequence](right):
		return r.push(r.sequence(as[*sequence](left).kind, r.items(left)...), r.items(right)...)
	case operator == "*" && leftIsNumber:
		return r.operate("*", right, left)
	case operator == "*" && leftIsText:
		return r.repeat(text, integer(right))
	case operator == "*" && is[*sequence](left):
		repeated := r.sequence(as[*sequence](left).kind)
		for range integer(right) {
			r.step(1)
			r.push(repeated, r.items(left)...)
		}
		return repeated
	case is[undefined](right):
		return misuse(right, "")
	}
	return misuse(left, "and "+describe(right)+" do not take "+operator)
}

func (r *run) add(left, right any) any {
	if !is[markup](left) && !is[markup](right) {
		return r.operate("+", left, right)
	}
	escaped := func(value any) any {
		if text, ok := value.(markup); ok {
			return string(text)
		}
		return escapeHTML(r, as[string](value), arguments{})
	}
	return markup(as[string](r.operate("+", escaped(left), escaped(right))))
}

func (r *run) repeat(text string, times int) string {
	times = max(min(times, maxText+1), 0)
	r.reserve(len(text) * times)
	return strings.Repeat(text, times)
}

func floatArithmetic(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "**":
		return math.Pow(x, y)
	}
	if y == 0 {
		fail("division by zero")
	}
	switch operator {
	case "/":
		return x / y
	case "//":
		return math.Floor(x / y)
	}
	remainder := math.Mod(x, y)
	if remainder*y < 0 {
		remainder += y
	}
	return remainder
}

func integerArithmetic(operator string, x, y int) int {
	if math.Abs(floatArithmetic(operator, float64(x), float64(y))) >= math.MaxInt64 {
		fail("an integer is larger than 64 bits")
	}
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "**":
		power := 1
		for ; y > 0; x, y = x*x, y/2 {
			if y%2 == 1 {
				power *= x
			}
		}
		return power
	}
	quotient := x / y
	if x%y != 0 && (x < 0) != (y < 0) {
		quotient--
	}
	if operator == "//" {
		return quotient
	}
	return x - quotient*y
}

func (r *run) compare(operator string, left, right any) bool {
	switch operator {
	case "==":
		return r.equal(left, right)
	case "!=":
		return !r.equal(left, right)
	case "in":
		return r.contains(right, left)
	case "not in":
		return !r.contains(right, left)
	}
	return strings.Contains(operator, [...]string{"<", "=", ">"}[r.order(left, right)+1])
}

func (r *run) contains(whole, part any) bool {
	switch v := whole.(type) {
	case string:
		r.scan(v)
		return strings.Contains(v, as[string](part))
	case *dict:
		_, found := r.lookUp(v, part)
		return found
	}
	return slices.ContainsFunc(r.items(whole), func(item any) bool { return r.equal(item, part) })
}

func (r *run) equal(left, right any) bool {
	r.enter()
	defer r.leave()
	switch x := left.(type) {
	case bool, int, float64:
		_, isNumber := float(right)
		return isNumber && r.order(left, right) == 0
	case string:
		y, ok := right.(string)
		return ok && len(x) == len(y) && r.order(x, y) == 0
	case *sequence:
		y, ok := right.(*sequence)
		return ok && x.kind == y.kind && slices.EqualFunc(x.items, y.items, r.equal)
	case *dict:
		y, ok := right.(*dict)
		return ok && len(x.keys) == len(y.keys) && !slices.ContainsFunc(x.keys, func(key any) bool {
			other, found := r.lookUp(y, key)
			return !found || !r.equal(x.values[key], other)
		})
	case undefined:
		return is[undefined](right)
	}
	return same(left, right)
}

// same is Python's "is".
func same(left, right any) bool { return !is[function](left) && left == right }

// order is -1, 0 or 1.
func (r *run) order(left, right any) int {
	r.enter()
	defer r.leave()
	x, leftIsNumber := float(left)
	y, rightIsNumber := float(right)
	switch {
	case is[int](left) && is[int](right):
		return cmp.Compare(as[int](left), as[int](right))
	case leftIsNumber && rightIsNumber:
		return cmp.Compare(x, y)
	case is[string](left) && is[string](right):
		r.scan(as[string](left))
		return cmp.Compare(as[string](left), as[string](right))
	case is[*sequence](left) && is[*sequence](right):
		return slices.CompareFunc(r.items(left), r.items(right), r.order)
	}
	misuse(left, "cannot be compared with "+describe(right))
	return 0
}
