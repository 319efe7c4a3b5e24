package verdict

import (
	"encoding/xml"
	"io"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// JUnit is a JUnit report of one suite.
type JUnit struct {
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
func (s *JUnit) Add(name, file string, outcome Verdict, details string) {
	c := junitCase{Name: name, Class: "cutoff", File: file}
	switch problem := (&junitProblem{Message: string(outcome), Text: details}); outcome {
	case Pass:
		c.Output = details
	case Fail:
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
func (s *JUnit) Write(w io.Writer) error {
	data, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   *JUnit
	}{Suite: s}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+text.Printable(string(data))+"\n")
	}
	return err
}
