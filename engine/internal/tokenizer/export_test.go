package tokenizer

// EncodeInWindows is Encode, for text with no added token, at another size of window.
func (t *Tokenizer) EncodeInWindows(text string, window int) []int32 {
	return t.scheme.encode(nil, text, &merger{window: window})
}
