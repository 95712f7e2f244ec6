package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/lockedfile"
)

func exist(paths ...string) bool {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return false
		}
	}
	return true
}

// ensure calls build, which makes paths, unless all exist. Processes take turns at
// the directory home, so that they download and convert a model only once.
func ensure(ctx context.Context, home string, paths []string, build func() error) error {
	if exist(paths...) {
		return nil
	}
	unlock, err := lock(ctx, home+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if exist(paths...) {
		return nil
	}
	return build()
}

// lock waits for a file lock, which the system releases if its holder dies.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, fmt.Errorf("cannot write the cache: %w; set SPUTTER_CACHE", err)
	}
	type outcome struct {
		unlock func()
		err    error
	}
	locked := make(chan outcome)
	go func() {
		unlock, err := lockedfile.MutexAt(path).Lock()
		select {
		case locked <- outcome{unlock, err}:
		case <-ctx.Done():
			if err == nil {
				unlock()
			}
		}
	}()
	select {
	case o := <-locked:
		return o.unlock, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
