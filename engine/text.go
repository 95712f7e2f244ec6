package engine

import (
	"context"
	"slices"

	"github.com/sputter/sputter/engine/internal/chat"
)

// Tokenize returns the ids of text, with special tokens recognised and no BOS
// added. A byte that the vocabulary lacks is dropped, as the model's own
// tokenizer drops it, with a warning to [slog.Default].
func (f *File) Tokenize(text string) []int32 {
	f.parsed().Tokenizer().WarnOfDropped(text)
	return f.parsed().Tokenizer().Encode(text, true)
}

// Prompt is Tokenize for the start of a context: it adds BOS if the model wants
// one, and refuses an empty prompt.
func (f *File) Prompt(text string) ([]int32, error) {
	ids := f.Tokenize(text)
	if len(ids) == 0 {
		return nil, errorf(ErrInvalid, "the prompt is empty")
	}
	if bos, add := f.parsed().Tokenizer().BOS(); add && ids[0] != bos {
		ids = slices.Insert(ids, 0, bos)
	}
	return ids, nil
}

// Filler is a prompt of exactly n tokens of prose, BOS included.
func (f *File) Filler(n int) ([]int32, error) {
	if n < 1 || n > MaxWindow {
		return nil, errorf(ErrInvalid, "a prompt of %d tokens is outside 1 to %d", n, MaxWindow)
	}
	tokenizer := f.parsed().Tokenizer()
	ids := make([]int32, 0, n)
	if bos, add := tokenizer.BOS(); add {
		ids = append(ids, bos)
	}
	prose := f.parsed().Prose()
	if len(prose) == 0 {
		return nil, errorf(ErrInvalid, "the model has no tokens for English prose")
	}
	for len(ids) < n {
		ids = append(ids, prose[:min(len(prose), n-len(ids))]...)
	}
	return ids, nil
}

// A Message is one turn of a conversation.
type Message struct {
	Role, Content string
}

// Chat is the prompt that asks for the assistant's next turn, in the model's
// template. The text of a special token inside a message stays text.
func (f *File) Chat(messages []Message) ([]int32, error) {
	return f.ChatContext(context.Background(), messages)
}

// ChatContext is Chat that stops a slow template once ctx is done.
func (f *File) ChatContext(ctx context.Context, messages []Message) ([]int32, error) {
	turns := make([]chat.Message, len(messages))
	for i, message := range messages {
		turns[i] = chat.Message{Role: message.Role, Content: message.Content}
	}
	ids, err := f.parsed().Template().EncodeWith(ctx, turns, nil)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, &Error{Code: ErrInvalid, cause: err}
	}
	return ids, nil
}

// Text is the text of ids as a [Stream] gives it: valid UTF-8, without an
// unfinished last character. An id outside the vocabulary has no text.
func (f *File) Text(ids []int32) string {
	decoder := f.parsed().Tokenizer().NewDecoder()
	var text []byte
	for _, id := range ids {
		text = append(text, decoder.Next(id)...)
	}
	return string(text)
}

// Piece is the bytes of one token, which may be part of a character.
func (f *File) Piece(id int32) string { return f.parsed().Tokenizer().Piece(id) }
