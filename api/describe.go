package api

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// Counts spells out where every row went, a line for each source, side and result.
func (p *Pipeline) Counts() []string {
	var lines []string
	for _, source := range p.Sources {
		for _, tally := range source.Tallies {
			name := source.Name
			if len(source.Tallies) > 1 && tally.To != "" {
				name += " as " + tally.To
			}
			lines = append(lines, name+": "+source.Describe(tally))
		}
	}
	for _, stage := range p.Stages {
		for _, side := range stage.Sides {
			lines = append(lines, fmt.Sprintf("%s, %s: %s", stage.ID, side.Name, side))
		}
		if stage.Out != nil {
			lines = append(lines, stage.ID+": "+stage.Out.Describe("out"))
		}
	}
	return append(lines, p.Target.Name+": "+p.Target.String())
}

// Describe spells out one of the source's tallies.
func (s *Source) Describe(tally Tally) string {
	text := tally.Describe("read")
	if s.Late > 0 {
		text += fmt.Sprintf(" (%s late)", humanize.Comma(s.Late))
	}
	return text
}

// Describe spells out the sum, given what to call the rows that came in.
func (t Tally) Describe(verb string) string {
	if t.Retracted > 0 {
		verb += fmt.Sprintf(" + %s retracted", humanize.Comma(t.Retracted))
	}
	if t.Unnested > 0 {
		verb += fmt.Sprintf(" + %s unnested", humanize.Comma(t.Unnested))
	}
	text := fmt.Sprintf("%s %s = %s passed + %s filtered + %s duplicate + %s rejected + %s skipped",
		humanize.Comma(t.In), verb, humanize.Comma(t.Passed), humanize.Comma(t.Filtered),
		humanize.Comma(t.Duplicate), humanize.Comma(t.Rejected), humanize.Comma(t.Skipped))
	if t.Waiting > 0 {
		text += fmt.Sprintf(" + %s waiting", humanize.Comma(t.Waiting))
	}
	return text
}

func (s Side) String() string {
	if s.Table {
		return humanize.Comma(s.In) + " in"
	}
	text := fmt.Sprintf("%s in = %s matched + %s unmatched + %s waiting",
		humanize.Comma(s.In), humanize.Comma(s.Matched), humanize.Comma(s.Unmatched), humanize.Comma(s.Waiting))
	if s.SetAside > 0 {
		text += fmt.Sprintf(" (%s late and set aside)", humanize.Comma(s.SetAside))
	}
	return text
}

func (c Cause) String() string {
	text := fmt.Sprintf("%s: %s", c.Name, humanize.Comma(c.Rows))
	if len(c.Keys) > 0 {
		text += ", such as " + strings.Join(c.Keys, "; ")
	}
	return text
}

func (t Target) String() string {
	text := humanize.Comma(t.Written) + " written"
	if t.OutboxRows > 0 {
		text += fmt.Sprintf(" + %s in the outbox", humanize.Comma(t.OutboxRows))
	}
	if t.SetAside > 0 {
		text += fmt.Sprintf(" + %s set aside", humanize.Comma(t.SetAside))
	}
	return text
}
