// Package outfile writes the files that users keep. [Check] refuses a name before
// the work, and [Write] replaces a file whole or not at all.
package outfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Check refuses a path that [Write] could not write, or that is one of the inputs
// by any name. An input that is a folder stands for the files of a checkpoint in
// it. Check changes nothing.
func Check(path string, inputs ...string) error {
	if isStream(path) {
		return nil
	}
	for _, input := range inputs {
		for _, file := range filesOf(input) {
			if file != "" && Same(path, file) {
				return fmt.Errorf("cannot write %s: it is the input %s", path, file)
			}
		}
	}
	d, err := newDraft(path)
	if err != nil {
		return failure(path, err)
	}
	d.discard()
	return nil
}

var checkpointFile = regexp.MustCompile(`config\.json$|^tokenizer|^special_tokens|^chat_template|\.safetensors`)

func filesOf(input string) []string {
	files := []string{input}
	if info, err := os.Stat(input); err != nil || !info.IsDir() {
		return files
	}
	entries, _ := os.ReadDir(input) // what cannot be read is no input
	for _, entry := range entries {
		if checkpointFile.MatchString(entry.Name()) {
			files = append(files, filepath.Join(input, entry.Name()))
		}
	}
	return files
}

// CheckFolder refuses a folder that could not be made, or could not take a file.
func CheckFolder(path string) error {
	nearest := filepath.Clean(path)
	for nearest != filepath.Dir(nearest) {
		if _, err := os.Lstat(nearest); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		nearest = filepath.Dir(nearest)
	}
	d, err := newDraft(filepath.Join(nearest, ".sputter"))
	if err != nil {
		return failure(path, err)
	}
	d.discard()
	return nil
}

// Same reports whether two names lead to one file, which need not exist yet.
func Same(a, b string) bool {
	sameFile := func(a, b string) bool {
		infoA, errA := os.Stat(a)
		infoB, errB := os.Stat(b)
		return errA == nil && errB == nil && os.SameFile(infoA, infoB)
	}
	a, b = follow(a), follow(b)
	return sameFile(a, b) || filepath.Base(a) == filepath.Base(b) && sameFile(filepath.Dir(a), filepath.Dir(b))
}

// Write replaces path with what write produces, or else leaves it as it was. A link
// is followed, and a file keeps its permissions. A device or a pipe, such as
// /dev/stdout, is written in place.
func Write(path string, write func(io.Writer) error) error {
	if isStream(path) {
		// Opened again, a redirected file would have two offsets, and lose text.
		for _, own := range []*os.File{os.Stdout, os.Stderr} {
			if leadsTo(path, own) {
				return fill(path, own, write)
			}
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return failure(path, err)
		}
		return cmp.Or(fill(path, file, write), failure(path, file.Close()))
	}
	removeStaleDrafts(follow(path))
	d, err := newDraft(path)
	if err != nil {
		return failure(path, err)
	}
	defer d.discard()
	if err := fill(path, d.file, write); err != nil {
		return err
	}
	return failure(path, d.commit())
}

// WriteBytes is [Write] for data that is at hand.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// fill tells the file's own failure, which the buffer remembers, from that of write.
func fill(path string, file *os.File, write func(io.Writer) error) error {
	buffered := bufio.NewWriter(file)
	err := write(buffered)
	return cmp.Or(failure(path, buffered.Flush()), err)
}

// isStream goes by name too, since /dev/stdout may lead to a file that is open.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() &&
		(!info.Mode().IsRegular() || strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/"))
}

func leadsTo(path string, open *os.File) bool {
	named, errNamed := os.Stat(path)
	opened, errOpened := open.Stat()
	return errNamed == nil && errOpened == nil && os.SameFile(named, opened)
}

// follow resolves links, even one to a file that does not exist yet.
func follow(path string) string {
	const mostLinks = 40
	for range mostLinks {
		// Split, unlike Dir, leaves a ".." after a link for the system to resolve.
		folder, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(folder + "."); err == nil && name != "" {
			path = filepath.Join(resolved, name)
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + string(filepath.Separator) + target
		}
		path = target
	}
	return path
}

// failure names the file that the user asked for, and not its draft.
func failure(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
}
