package suite

import (
	"encoding/xml"
	"io"

	"github.com/cutoff/cutoff/runner/internal/script"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// WithoutLogs returns a copy of the report that is fit to print as JSON.
func (r *Report) WithoutLogs() *Report {
	brief := *r
	brief.Scripts = make([]*script.Result, len(r.Scripts))
	for i, result := range r.Scripts {
		brief.Scripts[i] = new(*result)
		brief.Scripts[i].Logs = nil
	}
	return &brief
}

// JUnitSuite is a JUnit report of one suite.
type JUnitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Add adds a test case. One that is unverified is an error and not a skip, since a skip is green.
func (s *JUnitSuite) Add(name, file string, outcome verdict.Verdict, details string) {
	c := junitCase{Name: name, Class: "cutoff", File: file}
	switch problem := (&junitProblem{Message: string(outcome), Text: details}); outcome {
	case verdict.Pass:
		c.Output = details
	case verdict.Fail:
		c.Failure = problem
		s.Failures++
	default:
		c.Error = problem
		s.Errors++
	}
	s.Tests++
	s.Cases = append(s.Cases, c)
}

// Write writes the suite as an XML document.
func (s *JUnitSuite) Write(w io.Writer) error {
	data, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   *JUnitSuite
	}{Suite: s}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+text.Printable(string(data))+"\n")
	}
	return err
}

// JUnit gives the report with one test case for each script.
func (r *Report) JUnit(style Style) *JUnitSuite {
	s := &JUnitSuite{Name: "cutoff: " + r.Subject}
	for _, result := range r.Scripts {
		s.Add(result.Name, result.File, result.Verdict, style.Details(result))
	}
	return s
}
