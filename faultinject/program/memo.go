package program

import (
	"context"
	"sync"
)

// A memo makes each of some costly values once, whatever number of cases want it.
type memo[T any] struct{ entries sync.Map }

type entry[T any] struct {
	mu    sync.Mutex
	made  bool
	value T
	err   error
}

// get does not keep what was made while ctx ended.
func (m *memo[T]) get(ctx context.Context, key string, build func() (T, error)) (T, error) {
	stored, _ := m.entries.LoadOrStore(key, &entry[T]{})
	e := stored.(*entry[T])
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.made {
		e.value, e.err = build()
		if e.made = ctx.Err() == nil; !e.made {
			return e.value, ctx.Err()
		}
	}
	return e.value, e.err
}
