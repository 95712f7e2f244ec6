package jinja

import "strings"

// comparisons are the tests that are operators too.
var comparisons = map[string]string{
	"eq": "==", "equalto": "==", "ne": "!=", "lt": "<", "lessthan": "<", "le": "<=", "gt": ">", "greaterthan": ">", "ge": ">=",
	"==": "==", "!=": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">=", "in": "in",
}

// test is "value is name(a)".
func (r *run) test(name string, value any, a arguments) bool {
	if operator, ok := comparisons[name]; ok {
		return r.compare(operator, value, a.need(0, "other"))
	}
	switch name {
	case "defined":
		return !is[undefined](value)
	case "undefined":
		return is[undefined](value)
	case "none", "true", "false":
		return same(value, constants[name])
	case "sameas":
		return same(value, a.need(0, "other"))
	case "boolean":
		return is[bool](value)
	case "integer":
		return is[int](value)
	case "float":
		return is[float64](value)
	case "number":
		_, isNumber := float(value)
		return isNumber
	case "string":
		return is[string](value)
	case "mapping":
		return is[*dict](value)
	case "iterable", "sequence":
		return is[string](value) || is[*sequence](value) || is[*dict](value) || is[undefined](value)
	case "callable":
		return is[function](value) || is[*turn](value) || is[undefined](value)
	case "odd", "even":
		return r.equal(r.operate("%", value, 2), name == "odd")
	case "divisibleby":
		return r.equal(r.operate("%", value, a.need(0, "num")), 0)
	case "lower", "upper":
		text := r.text(value)
		return r.filter(name, text, a) == text && strings.ToLower(text) != strings.ToUpper(text)
	case "filter":
		return filters[r.text(value)] != nil
	}
	fail("there is no test %.40q", name)
	return false
}
