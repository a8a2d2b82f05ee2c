package api

import (
	"fmt"
	"strings"
	"time"
)

// Diagnosis is the likeliest reason why a join's rows find no pair. It goes by both sides, where a
// Cause is only what the join saw as it gave up on one row.
type Diagnosis struct {
	// Cause is "empty side", "still waiting", "times apart", "pairs come late", "keys differ" or
	// "keys missing", or else the name of the commonest Cause.
	Cause string `json:"cause"`
	// Text gives the evidence, and what to do.
	Text string `json:"text"`
}

func (d Diagnosis) String() string { return d.Cause + ". " + d.Text }

// Samples spells a side's times and a few of its keys. It is empty if there are neither.
func (s Side) Samples() string {
	var parts []string
	if !s.Newest.IsZero() {
		parts = append(parts, fmt.Sprintf("times from %s to %s", s.Oldest.Format(time.RFC3339), s.Newest.Format(time.RFC3339)))
	}
	if len(s.Keys) > 0 {
		parts = append(parts, "keys such as "+strings.Join(s.Keys, "; "))
	}
	return strings.Join(parts, ", ")
}
