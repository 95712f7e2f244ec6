package syntax

import (
	"regexp"
	"slices"
	"strings"
)

// selectors is what a tree does with the selectors of Metal's messages.
type selectors struct {
	held    map[string]string // by the variable, field or macro that holds one
	senders map[string]bool   // for each function, whether it reaches the Objective-C runtime
}

var (
	sendName  = regexp.MustCompile(`(?i)send|msg|perform|objc|^value(ForKey)?$`)
	makerName = regexp.MustCompile(`(?i)(^|_|@)sel|register|uid$|Sel(ector)?([A-Z]|$)`)
)

// Link rewrites the messages that files send by selector. That takes the whole
// tree: one file may make a selector, or define the helper that sends it, for another.
func Link(files []*File) {
	known := &selectors{held: map[string]string{}, senders: map[string]bool{}}
	spelt := map[*File]bool{}
	for _, f := range files {
		for i := range f.Tokens {
			if f.Lang != Go && selectorAt(f.Tokens, i) != "" {
				spelt[f] = true
			}
			known.note(f.Tokens, i)
		}
	}
	if len(spelt) == 0 {
		return
	}
	known.findSenders(files)
	for _, f := range files {
		if spelt[f] || f.Lang != Go && slices.ContainsFunc(f.Tokens, func(tok Token) bool { return known.held[tok.Text] != "" }) {
			f.parse((&rewriter{lang: f.Lang, in: f.Tokens, known: known}).rewrite())
		}
	}
}

func (k *selectors) findSenders(files []*File) {
	const layers = 3
	for range layers {
		for _, f := range files {
			for _, fn := range f.Functions {
				k.senders[fn.Name] = k.senders[fn.Name] || fn.Name != "" && slices.ContainsFunc(f.Tokens[fn.Body.Lo:fn.Body.Hi], k.reachesRuntime)
			}
		}
	}
}

func (k *selectors) reachesRuntime(tok Token) bool {
	switch tok.Text {
	case "sel_registerName", "sel_getUid", "NSSelectorFromString", "performSelector":
		return true
	}
	return tok.Kind == Word && (k.senders[tok.Text] || strings.Contains(tok.Text, "msgSend") || strings.Contains(tok.Text, "msg_send"))
}

// note records the selector, if token i gives one to a name: "s = VALUE" or
// "#define S VALUE".
func (k *selectors) note(t Tokens, i int) {
	name, value := i-1, i+1
	if t[i].Text == macroKeyword {
		name, value = i+1, i+5
	} else if t[i].Text != "=" {
		return
	}
	end := value + 1
	for end < min(len(t), value+maxSelector) && !t[end].First && t[end].Text != ";" && t[end].Text != "," && t[end].Kind != Close {
		end = t.Next(end)
	}
	selector, made := selectorIn(t, Span{value, min(end, len(t))})
	if made || strings.HasPrefix(selector, "wait") { // many a variable holds the string "error"
		k.held[t.Text(name)] = selector
	}
}

// sent returns the selector that arg is, in the call whose arguments open at i.
func (k *selectors) sent(t Tokens, open int, arg Span) string {
	callee := t.Text(open - 1)
	if callee == "!" {
		callee = t.Text(open - 2)
	}
	if held := k.held[t.Text(arg.Hi-1)]; held != "" && t.Text(arg.Lo+1) != ":" && (arg.Hi == arg.Lo+1 || t.Text(arg.Hi-2) == "." || t.Text(arg.Hi-2) == "::") {
		return held
	}
	name, made := selectorIn(t, arg)
	sends, defined := k.senders[callee]
	if name == "" || made || (sends || !defined && sendName.MatchString(callee)) && !makerName.MatchString(callee) {
		return name
	}
	return ""
}

// maxSelector bounds the tokens of an expression that makes a selector.
const maxSelector = 16

// selectorIn returns the selector that s spells, and whether s makes a selector
// of it or leaves it a string.
func selectorIn(t Tokens, s Span) (name string, made bool) {
	for i := s.Lo; i < s.Hi && s.Hi-s.Lo <= maxSelector; i++ {
		if name := selectorAt(t, i); name != "" {
			return name, made
		}
		if t[i].Kind == Word && (t.Text(i+1) == "(" || t.Text(i+1) == "!") {
			if made = makerName.MatchString(t[i].Text); !made {
				break
			}
		}
	}
	return "", false
}

// selectorAt returns the first part of the selector that token i spells, as a
// string or as in @selector(status), if it is one that bears on a wait.
func selectorAt(t Tokens, i int) string {
	name := t[i].Text
	if t[i].Kind == String {
		name = strings.Trim(name, `"`)
		if n := WordLength(name); n < len(name) && (name[n] == ':' || name[n:] == `\0`) {
			name = name[:n]
		}
	} else if t[i].Kind != Word || t.Text(i+1) != ")" && t.Text(i+1) != ":" || !slices.ContainsFunc(t[max(0, i-4):i], quotesSelector) {
		return ""
	}
	switch name {
	case "waitUntilCompleted", "waitUntilSignaledValue", "addCompletedHandler", "commit", "status", "error", "contents", "release":
		return name
	}
	return ""
}

func quotesSelector(tok Token) bool {
	return tok.Text == "@selector" || tok.Text == "selector" || tok.Text == "sel" || tok.Text == "_MTL_PRIVATE_SEL"
}
