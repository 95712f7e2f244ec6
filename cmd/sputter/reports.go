package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sputter/sputter/cmd/sputter/internal/report"
)

type reportFlags struct {
	JUnit string `name:"junit" placeholder:"FILE" help:"Write a JUnit XML report."`
	HTML  string `name:"html" placeholder:"FILE" help:"Write a self-contained page with the matrix, and a timeline of each failing case."`
}

// newSummary refuses a report that cannot be written, before any case has run.
func (f reportFlags) newSummary(command report.Command) (*report.Summary, error) {
	junit, _ := filepath.Abs(f.JUnit) // with no working directory, checkWritable fails
	if html, _ := filepath.Abs(f.HTML); f.JUnit != "" && junit == html {
		return nil, fmt.Errorf("--junit and --html both name %s", f.JUnit)
	}
	s := &report.Summary{Command: command, ForJUnit: f.JUnit != "", ForHTML: f.HTML != ""}
	return s, cmp.Or(checkWritable(f.JUnit), checkWritable(f.HTML))
}

func (f reportFlags) writeReports(s *report.Summary) error {
	return errors.Join(writeReport(f.JUnit, s.WriteJUnit), writeReport(f.HTML, s.WriteHTML))
}

// checkWritable leaves the file as it was, or absent.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	// In "replay --html mine.toml", the report's name was forgotten.
	if strings.EqualFold(filepath.Ext(path), ".toml") {
		return fmt.Errorf("a report cannot go to %s, which is the name of a scenario: give it a file of its own", path)
	}
	_, absent := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	if errors.Is(absent, fs.ErrNotExist) {
		defer os.Remove(path)
	}
	return file.Close()
}

func writeReport(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return cmp.Or(write(buffered), buffered.Flush(), file.Close())
}
