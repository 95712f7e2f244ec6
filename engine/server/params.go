package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// params is a JSON object whose fields are taken one by one, so that an error
// names its field and what is left over can be refused. The first error stands.
type params struct {
	// prefix is the path of a nested object, such as "messages[0].".
	prefix string
	fields map[string]json.RawMessage
	err    error
}

func readParams(body io.Reader) (*params, error) {
	data, err := io.ReadAll(body)
	if limit, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, newProblem(http.StatusRequestEntityTooLarge, "request_too_large", fmt.Sprintf("the body is larger than the limit of %d bytes", limit.Limit))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, newProblem(http.StatusRequestTimeout, "request_timeout", fmt.Sprintf("the body took too long: only %d bytes came", len(data)))
	}
	if err != nil {
		return nil, invalid("", "the body could not be read: %v", err)
	}
	return parseParams(data, "the body")
}

// parseParams reads a JSON object, which its errors call what.
func parseParams(data []byte, what string) (*params, error) {
	// The decoder would put U+FFFD in its place, and the model would answer a
	// prompt that nobody sent.
	if !utf8.Valid(data) {
		return nil, invalid("", "%s is not valid UTF-8", what)
	}
	p := &params{}
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &p.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, invalid("", "%s is not valid JSON: %v, at byte %d", what, err, syntax.Offset)
	}
	if err != nil || p.fields == nil {
		return nil, invalid("", "%s must be a JSON object", what)
	}
	if escape := loneSurrogate(data); escape != nil {
		return nil, invalid("", "%s is not valid UTF-8: %s is half of a surrogate pair", what, escape)
	}
	return p, nil
}

// loneSurrogate finds an escape in valid JSON that stands for no character.
// JavaScript writes one for a string that was cut inside an emoji.
func loneSurrogate(data []byte) []byte {
	const size = len(`\ud83d`)
	unit := func(i int) rune {
		if !bytes.HasPrefix(data[i:], []byte(`\u`)) {
			return 0
		}
		n, _ := strconv.ParseUint(string(data[i+2:i+size]), 16, 16) // the JSON is valid
		return rune(n)
	}
	for i := 0; i < len(data); i++ {
		switch {
		case data[i] != '\\':
		case !utf16.IsSurrogate(unit(i)):
			i++ // the escaped byte may be a backslash
		case utf16.DecodeRune(unit(i), unit(i+size)) == utf8.RuneError:
			return data[i : i+size]
		default:
			i += size + 1
		}
	}
	return nil
}

func (p *params) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *params) invalid(name, format string, args ...any) {
	p.fail(invalid(p.prefix+name, format, args...))
}

// raw takes a field undecoded. It is nil if the field is absent or null.
func (p *params) raw(name string) json.RawMessage {
	value := p.fields[name]
	delete(p.fields, name)
	if string(value) == "null" {
		return nil
	}
	return value
}

// take decodes a field into dst, which must be what want says, and reports
// whether it did.
func (p *params) take(name string, dst any, want string) bool {
	value := p.raw(name)
	if value == nil {
		return false
	}
	if json.Unmarshal(value, dst) != nil {
		p.invalid(name, "must be %s", want)
		return false
	}
	return true
}

func (p *params) flag(name string) (value bool) {
	p.take(name, &value, "true or false")
	return value
}

// drop takes a field if it has a value that some clients send to mean "none".
func (p *params) drop(name, value string) bool {
	found := sameJSON(p.fields[name], []byte(value))
	if found {
		delete(p.fields, name)
	}
	return found
}

// number takes a number between low and high, and reports whether it was given.
// An integer may be written 40.0, as it is by clients that hold it in a float.
func number[T int | float64](p *params, name string, dst *T, low, high T) bool {
	want := fmt.Sprintf("a number from %v to %v", low, high)
	_, whole := any(low).(int)
	if whole {
		want = fmt.Sprintf("an integer from %v to %v", low, high)
	}
	var value float64
	if !p.take(name, &value, want) {
		return false
	}
	if value < float64(low) || value > float64(high) || whole && value != math.Trunc(value) {
		p.invalid(name, "must be %s, not %v", want, value)
		return false
	}
	*dst = T(value)
	return true
}

// nested reads an object that lies inside p, under a name such as "messages[0]".
func (p *params) nested(name string, value json.RawMessage, read func(*params)) {
	inner := &params{prefix: p.prefix + name + "."}
	if json.Unmarshal(value, &inner.fields) != nil || inner.fields == nil {
		p.invalid(name, "must be an object")
		return
	}
	read(inner)
	p.fail(inner.err)
}

// each reads the objects of an array, and returns how many it has.
func (p *params) each(name string, array json.RawMessage, read func(*params)) int {
	var items []json.RawMessage
	if array != nil && json.Unmarshal(array, &items) != nil {
		p.invalid(name, "must be an array of objects")
	}
	for i := 0; i < len(items) && p.err == nil; i++ {
		p.nested(fmt.Sprintf("%s[%d]", name, i), items[i], read)
	}
	return len(items)
}

// refuseKnown is refuseRest for only the fields that neutral names.
func (p *params) refuseKnown(neutral map[string][]string) {
	maps.DeleteFunc(p.fields, func(name string, _ json.RawMessage) bool { return neutral[name] == nil })
	p.refuseRest(nil, neutral)
}

// refuseRest fails for any field left that could change the answer. Those in
// ignored cannot, and those in neutral cannot when they have that JSON value.
func (p *params) refuseRest(ignored []string, neutral map[string][]string) {
	for _, name := range slices.Sorted(maps.Keys(p.fields)) {
		value := p.raw(name)
		isValue := func(text string) bool { return sameJSON(value, []byte(text)) }
		switch allowed := neutral[name]; {
		case value == nil, slices.Contains(ignored, name), slices.ContainsFunc(allowed, isValue):
		case allowed != nil:
			p.fail(unsupported(p.prefix+name, ", except as "+allowed[0]))
		default:
			p.fail(unsupported(fmt.Sprintf("%s%.64s", p.prefix, name), ""))
		}
	}
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
