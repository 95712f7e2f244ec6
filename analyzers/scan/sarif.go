package scan

import (
	"encoding/json"
	"io"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/sputter/sputter/analyzers/internal/rule"
)

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name  string      `json:"name"`
			Rules []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Results []sarifResult `json:"results"`
}

type sarifRule struct {
	ID               rule.Name `json:"id"`
	ShortDescription sarifText `json:"shortDescription"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifResult struct {
	RuleID    string          `json:"ruleId"`
	RuleIndex int             `json:"ruleIndex"`
	Level     string          `json:"level"`
	Message   sarifText       `json:"message"`
	Locations []sarifLocation `json:"locations"`
}

// A region has no column, because SARIF counts them in UTF-16 and findings in bytes.
type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

var sarifRules = []sarifRule{
	{rule.UncheckedWait, sarifText{"Some path from a command-buffer wait never learns the outcome"}},
	{rule.ReadBeforeCheck, sarifText{"Buffer contents are read between the wait and the check"}},
	{rule.IneffectiveCheck, sarifText{"The outcome is read, but a failure goes on as a success"}},
	{rule.DroppedVerdict, sarifText{"A checked wait's error is thrown away"}},
	{rule.Unanalysed, sarifText{"Code may wait in a way that could not be judged"}},
	{rule.BadSuppression, sarifText{"A suppression has no reason, or nothing to suppress"}},
}

// WriteSARIF writes the findings as a SARIF 2.1.0 log, for code-scanning services.
func (r *Report) WriteSARIF(w io.Writer) error {
	run := sarifRun{Results: []sarifResult{}}
	run.Tool.Driver.Name, run.Tool.Driver.Rules = "sputter scan", sarifRules
	for _, f := range r.Findings {
		var at sarifLocation
		at.Physical.Artifact.URI, at.Physical.Region.StartLine = fileURI(f.File), f.Line
		run.Results = append(run.Results, sarifResult{
			RuleID:    f.Rule,
			RuleIndex: slices.IndexFunc(sarifRules, func(r sarifRule) bool { return string(r.ID) == f.Rule }),
			Level:     "error",
			Message:   sarifText{f.Message},
			Locations: []sarifLocation{at},
		})
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}})
}

func fileURI(file string) string {
	uri := url.URL{Path: filepath.ToSlash(file)}
	if filepath.IsAbs(file) {
		uri.Scheme = "file"
	}
	return uri.String()
}
