package jinja

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// text is Python's str.
func (r *run) text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case undefined:
		return ""
	}
	return r.repr(value)
}

func (r *run) repr(value any) string {
	return (&printer{run: r, comma: ", ", colon: ": "}).print(value)
}

// toJSON is Python's json.dumps, with transformers' defaults.
func (r *run) toJSON(value any, a arguments) string {
	p := &printer{run: r, json: true, comma: ", ", colon: ": "}
	p.ascii, p.sorted = truth(a.get(0, "ensure_ascii", false)), truth(a.get(3, "sort_keys", false))
	if indent := a.get(1, "indent", nil); indent != nil {
		p.indent, p.newline, p.comma = r.indentation(indent), "\n", ","
	}
	if separators := a.get(2, "separators", nil); separators != nil {
		p.comma, p.colon = as[string](r.item(separators, 0)), as[string](r.item(separators, 1))
	}
	return p.print(value)
}

// indentation is a string, or so many spaces.
func (r *run) indentation(width any) string {
	if text, ok := width.(string); ok {
		return text
	}
	return r.repeat(" ", integer(width))
}

// A printer writes a value as Python or as JSON.
type printer struct {
	*run
	printed                       strings.Builder
	json, ascii, sorted           bool
	comma, colon, newline, indent string
	level                         int
}

func (p *printer) print(value any) string {
	p.value(value)
	return p.printed.String()
}

func (p *printer) add(texts ...string) { p.write(&p.printed, texts...) }

var (
	pythonWords = map[any]string{nil: "None", true: "True", false: "False"}
	jsonWords   = map[any]string{nil: "null", true: "true", false: "false", "nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
)

func (p *printer) value(value any) {
	p.enter()
	defer p.leave()
	words := pythonWords
	if p.json {
		words = jsonWords
	}
	switch v := value.(type) {
	case nil, bool:
		p.add(words[v])
	case int:
		p.add(strconv.Itoa(v))
	case float64:
		p.add(cmp.Or(words[formatFloat(v)], formatFloat(v)))
	case string:
		p.quoted(v)
	case *sequence:
		opener, closer := "[", "]"
		if v.kind == tupleKind && !p.json {
			if opener, closer = "(", ")"; len(v.items) == 1 {
				closer = ",)"
			}
		}
		p.bracketed(opener, closer, v.items, p.value)
	case *dict:
		keys := v.keys
		if p.sorted {
			keys = slices.SortedFunc(slices.Values(keys), p.order)
		}
		p.bracketed("{", "}", keys, func(key any) {
			if p.json && !is[string](key) {
				p.quoted(p.toJSON(key, arguments{}))
			} else {
				p.value(key)
			}
			p.add(p.colon)
			p.value(v.values[key])
		})
	default:
		if p.json {
			misuse(value, "has no JSON")
		}
		p.add("<", describe(value), ">")
	}
}

func (p *printer) bracketed(opener, closer string, items []any, printItem func(any)) {
	p.add(opener)
	p.level++
	for i, item := range items {
		if i > 0 {
			p.add(p.comma)
		}
		p.add(p.newline, p.repeat(p.indent, p.level))
		printItem(item)
	}
	if p.level--; len(items) > 0 {
		p.add(p.newline, p.repeat(p.indent, p.level))
	}
	p.add(closer)
}

func (p *printer) quoted(text string) {
	quote := '\''
	if p.json || strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	p.scan(text)
	p.add(string(quote))
	written := 0
	for i, c := range text {
		if escape := p.escape(c, quote); escape != "" {
			p.step(1)
			p.add(text[written:i], escape)
			written = i + len(string(c))
		}
	}
	p.add(text[written:], string(quote))
}

// escape is empty for a character that stands for itself.
func (p *printer) escape(c, quote rune) string {
	switch {
	case c == quote || c == '\\':
		return `\` + string(c)
	case ' ' <= c && c <= '~', c == Mark, p.json && !p.ascii && c > '~', !p.json && unicode.IsPrint(c):
		return ""
	case c == '\n' || c == '\r' || c == '\t', p.json && (c == '\b' || c == '\f'):
		return strings.Trim(strconv.QuoteRune(c), "'")
	case !p.json && c <= 0xff:
		return fmt.Sprintf(`\x%02x`, c)
	case c <= 0xffff:
		return fmt.Sprintf(`\u%04x`, c)
	case !p.json:
		return fmt.Sprintf(`\U%08x`, c)
	}
	high, low := utf16.EncodeRune(c)
	return fmt.Sprintf(`\u%04x\u%04x`, high, low)
}

func formatFloat(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return strings.TrimPrefix(strings.ToLower(fmt.Sprint(x)), "+")
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.FormatFloat(x, 'e', -1, 64)
	case x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

var (
	percentField = regexp.MustCompile(`%([-+0 ]?\d{0,3}(?:\.\d{1,3})?)(.)`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{([^{}]*)\}`)
)

// substitute replaces each match of a pattern, given with its groups.
func (r *run) substitute(pattern *regexp.Regexp, format string, replace func(match []string) string) string {
	r.step(len(format))
	var made strings.Builder
	for {
		at := pattern.FindStringIndex(format)
		if at == nil {
			r.write(&made, format)
			return made.String()
		}
		r.step(8)
		r.write(&made, format[:at[0]], replace(pattern.FindStringSubmatch(format[at[0]:at[1]])))
		format = format[at[1]:]
	}
}

// printf is Python's format % values.
func (r *run) printf(format string, values []any) string {
	used := 0
	return r.substitute(percentField, format, func(match []string) string {
		if match[2] == "%" {
			return "%"
		}
		value := arguments{positional: values}.need(used, "for "+match[0])
		used++
		switch x, isNumber := float(value); {
		case match[2] == "s":
			value = r.text(value)
		case match[2] == "r":
			return r.repr(value)
		case isNumber && strings.ContainsAny(match[2], "dxX"):
			value = toInteger(r, value, arguments{})
		case isNumber && strings.ContainsAny(match[2], "fe"):
			value = x
		default:
			misuse(value, "cannot be formatted by "+match[0])
		}
		return fmt.Sprintf(match[0], value)
	})
}

// format is Python's method, for fields with no conversion.
func (r *run) format(format string, a arguments) string {
	used := 0
	return r.substitute(braceField, format, func(match []string) string {
		i, err := strconv.ParseUint(match[1], 10, 16)
		switch {
		case match[0] == "{{" || match[0] == "}}":
			return match[0][:1]
		case match[1] == "":
			used++
			return r.text(a.need(used-1, "for {}"))
		case err != nil:
			i = math.MaxUint16
		}
		return r.text(a.need(int(i), match[1]))
	})
}

func (r *run) fromJSON(text string) any {
	if r.step(len(text) / 16); !json.Valid([]byte(text)) {
		fail("%.40q is not JSON", text)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return r.decode(decoder)
}

// decode reads the next value of valid JSON.
func (r *run) decode(decoder *json.Decoder) any {
	r.enter()
	defer r.leave()
	r.step(4)
	token, _ := decoder.Token()
	switch v := token.(type) {
	case string:
		r.reserve(len(v))
		return r.quote(v)
	case json.Number:
		if whole, err := strconv.Atoi(v.String()); err == nil {
			return whole
		}
		x, _ := v.Float64() // What is too large is infinite, as in Python.
		return x
	case json.Delim:
		defer decoder.Token() //nolint:errcheck // It is the closing bracket.
		if v == '[' {
			list := r.sequence(listKind)
			for decoder.More() {
				r.push(list, r.decode(decoder))
			}
			return list
		}
		object := r.dict()
		for decoder.More() {
			r.store(object, r.decode(decoder), r.decode(decoder))
		}
		return object
	}
	return token
}
