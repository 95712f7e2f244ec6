package engine_test

import (
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
)

func TestAForcedReplyIsDecodedAndGuardedOnEveryPath(t *testing.T) {
	file := builtinFile(t)
	forced := file.Tokenize(`{"a":"ab ab ab ab"}`)
	for _, path := range device.Paths() {
		t.Run(string(path), func(t *testing.T) {
			m := load(t, file, rig{})
			request := engine.Request{Prompt: filler(t, m, 5), Forced: forced, Path: path}
			s := newSession(t, m, 0)
			got, err := generate(t.Context(), s, request)
			check(t, err)
			wantTokens(t, got, forced)

			// The session's KV is that of the forced tokens.
			got, err = generate(t.Context(), s, ask(forced[len(forced)-1:], 8))
			check(t, err)
			wantTokens(t, got, reply(t, m, ask(append(filler(t, m, 5), forced...), 8)))

			m.inject("poison lanes=7 position=7")
			got, err = generate(t.Context(), newSession(t, m, 0), request)
			wantError(t, err, engine.ErrNonfinite)
			wantTokens(t, got, forced[:3])
		})
	}
	m := load(t, file, rig{})
	_, err := generate(t.Context(), newSession(t, m, 0), engine.Request{Prompt: forced, Forced: []int32{512}})
	wantError(t, err, engine.ErrInvalid)
}
