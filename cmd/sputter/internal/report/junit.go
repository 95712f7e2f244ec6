package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"

	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitOutcome `xml:"failure"`
	Skipped *junitOutcome `xml:"skipped"`
}

type junitOutcome struct {
	Type    string `xml:"type,attr,omitempty"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// addTest files a case in the suite of its target.
func (s *Summary) addTest(c explore.Case) {
	result := c.Result
	i := slices.IndexFunc(s.suites, func(suite *junitSuite) bool { return suite.Name == result.Target })
	if i < 0 {
		i, s.suites = len(s.suites), append(s.suites, &junitSuite{junitCounts: junitCounts{Name: result.Target}})
	}
	suite := s.suites[i]

	test := junitCase{Class: result.Target + "." + string(s.Command), Name: c.Scenario.Name}
	if s.Command == Sweep {
		test.Class, test.Name = result.Target+"."+c.Scenario.Name, fmt.Sprintf("%d: %s", c.Number, describe(c))
	}
	switch result.Verdict {
	case harness.Skipped:
		suite.Skipped++
		test.Skipped = &junitOutcome{Message: result.Reason}
	case harness.Violated, harness.Missed:
		suite.Failures++
		test.Failure = &junitOutcome{Type: string(result.Verdict), Message: firstFault(result), Text: account(c)}
	}
	suite.Tests++
	suite.Cases = append(suite.Cases, test)
}

func firstFault(result *harness.Result) string {
	if len(result.Violations) == 0 {
		return "a fault never fired, so nothing is proved"
	}
	return fmt.Sprintf("%s: %s", result.Violations[0].Invariant, result.Violations[0].Detail)
}

// WriteJUnit writes a test suite for each target, and a test for each case.
func (s *Summary) WriteJUnit(w io.Writer) error {
	root := struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Time   string        `xml:"time,attr"`
		Suites []*junitSuite `xml:"testsuite"`
	}{
		junitCounts: junitCounts{
			Name: s.title(), Tests: s.Cases(), Failures: s.Tally.Violated + s.Tally.Missed, Skipped: s.Tally.Skipped,
		},
		Time:   fmt.Sprintf("%.3f", s.Elapsed.Seconds()),
		Suites: s.suites,
	}
	text, err := xml.MarshalIndent(root, "", " ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

func (s *Summary) title() string {
	if s.Interrupted {
		return fmt.Sprintf("sputter %s (interrupted)", s.Command)
	}
	return fmt.Sprintf("sputter %s", s.Command)
}
