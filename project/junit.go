package project

import (
	"encoding/xml"
	"fmt"
	"time"
)

// Result is how a test ended.
type Result struct {
	*Test
	// Problem is empty for a pass.
	Problem string
	Took    time.Duration
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr"`
	Line    int           `xml:"line,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit gives results as the XML that CI services show.
func (p *Project) JUnit(results []Result) ([]byte, error) {
	var report struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   struct {
			Name     string      `xml:"name,attr"`
			Tests    int         `xml:"tests,attr"`
			Failures int         `xml:"failures,attr"`
			Time     string      `xml:"time,attr"`
			Cases    []junitCase `xml:"testcase"`
		} `xml:"testsuite"`
	}
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
	suite, total := &report.Suite, time.Duration(0)
	for _, r := range results {
		c := junitCase{Name: r.Name, Class: r.Subject.Name, File: r.File, Line: r.Line, Time: seconds(r.Took)}
		if r.Problem != "" {
			c.Failure = &junitFailure{"the outcome is not what was expected", r.Problem}
			suite.Failures++
		}
		suite.Cases, total = append(suite.Cases, c), total+r.Took
	}
	suite.Name, suite.Tests, suite.Time = p.Name, len(results), seconds(total)
	text, err := xml.MarshalIndent(report, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, text), err
}
