package outfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// A draft is a new file beside the one that it will replace. Where the system
// allows, it has no name until it is whole, so that a killed process leaves nothing.
type draft struct {
	file         *os.File
	name, target string
	named        bool
}

func newDraft(path string) (*draft, error) {
	target := follow(path)
	// A rename would replace a file that is read-only.
	old, err := os.OpenFile(target, os.O_WRONLY, 0)
	if err == nil {
		old.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	folder := filepath.Dir(target)
	d := &draft{target: target, name: filepath.Join(folder, draftPrefix(target)+rand.Text()[:8]+".partial")}
	if d.file, err = openUnnamed(folder); err != nil {
		// os.CreateTemp would ignore the umask, and make the file private.
		d.file, err = os.OpenFile(d.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		d.named = true
	}
	return d, err
}

// draftPrefix leaves room, in a name of 255 bytes, for the rest.
func draftPrefix(target string) string { return fmt.Sprintf("%.56s.", filepath.Base(target)) }

func (d *draft) commit() error {
	if old, err := os.Stat(d.target); err == nil {
		_ = d.file.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	err := d.file.Sync()
	if err == nil && !d.named {
		err = giveName(d.file, d.name)
	}
	if err = cmp.Or(err, d.file.Close()); err != nil {
		return err
	}
	return os.Rename(d.name, d.target)
}

// discard does nothing after a commit.
func (d *draft) discard() {
	d.file.Close()
	os.Remove(d.name)
}

var draftName = regexp.MustCompile(`^(.*\.)[A-Z2-7]{8}\.partial$`)

// removeStaleDrafts clears away what killed processes left where drafts have names.
func removeStaleDrafts(target string) {
	folder := filepath.Dir(target)
	entries, _ := os.ReadDir(folder) // the write will say what is wrong
	for _, entry := range entries {
		if match := draftName.FindStringSubmatch(entry.Name()); match == nil || match[1] != draftPrefix(target) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
			os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}
