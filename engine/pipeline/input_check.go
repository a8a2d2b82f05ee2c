package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"braid/connectors"
	"braid/exec"
)

// inputCheck looks for signs that the records are not what the SQL takes them for.
type inputCheck struct {
	*env
	inputs *inputs
	// fieldsChecked is when it last looked for fields that no record has.
	fieldsChecked time.Time
	// The window of max_error_rate is from the older of these to now.
	older, newer errorCounts
}

type errorCounts struct{ rows, letters int64 }

// counts goes by rows, of which a record or a join may give many.
func (c *inputCheck) counts() errorCounts {
	stats := c.Monitor.Counts()
	var read, joined int64
	for _, source := range stats.Sources {
		read += mostRows(source.Tallies)
	}
	for _, stage := range stats.Stages {
		joined = max(joined, mostRows(stage.Tallies))
	}
	return errorCounts{max(read, joined), c.Monitor.LetterCount()}
}

func mostRows(tallies []exec.Tally) (most int64) {
	for _, tally := range tallies {
		most = max(most, tally.In+tally.Unnested+tally.Filled)
	}
	return most
}

// restart leaves the letters so far out of the error rate.
func (c *inputCheck) restart() {
	c.newer = c.counts()
	c.older = c.newer
}

func (c *inputCheck) check(atEnd bool) error {
	// A field that some records lack gets this long to show itself.
	const fieldsInterval = 5 * time.Second
	if c.fieldsChecked.IsZero() || c.inputs.records == 0 {
		c.fieldsChecked = time.Now()
	}
	if atEnd || time.Since(c.fieldsChecked) >= fieldsInterval {
		c.fieldsChecked = time.Now()
		var warnings []string
		for i, r := range c.inputs.readers {
			warnings = slices.Concat(warnings, unseenFields(r), unavailableValues(r.plan.Name, c.inputs.dataflow.Unavailable(i)))
		}
		c.Monitor.SetUnseen(warnings, !atEnd)
	}
	if limit := c.Plan.Options.MaxErrorRate; limit > 0 {
		return c.checkErrorRate(limit, atEnd)
	}
	return nil
}

// checkErrorRate fails where the share of recent rows that are rejected is above limit. Short
// of the end it waits for enough rows that a few bad ones together are not taken for a trend.
func (c *inputCheck) checkErrorRate(limit float64, atEnd bool) error {
	now := c.counts()
	rows, letters := now.rows-c.older.rows, now.letters-c.older.letters
	enough := max(100, int64(10/limit))
	if (rows >= enough || atEnd) && float64(letters) > limit*float64(rows) {
		return fmt.Errorf("%s of the last %s rows were rejected, which is over max_error_rate = %g; mend the cause, or raise the option. The last was %s",
			humanize.Comma(letters), humanize.Comma(rows), limit, c.Monitor.LastRejection())
	}
	if now.rows-c.newer.rows >= enough {
		c.older, c.newer = c.newer, now
	}
	return nil
}

// updateUnseen keeps in unseen the declared fields that no worker has seen in a record.
func (r *reader) updateUnseen() {
	for _, decoder := range slices.Backward(r.decoders) {
		watcher, watches := decoder.(connectors.FieldWatcher)
		if !watches || !r.gaveRows.Load() {
			continue
		}
		own := slices.Clone(watcher.Unseen())
		if r.hasUnseen {
			own = slices.DeleteFunc(own, func(o connectors.UnseenField) bool {
				return !slices.ContainsFunc(r.unseen, func(u connectors.UnseenField) bool { return o.Field == u.Field })
			})
		}
		r.unseen, r.hasUnseen = own, true
	}
}

// unseenFields warns of those fields.
func unseenFields(r *reader) (warnings []string) {
	r.updateUnseen()
	fields := r.plan.Decoded()
	for _, u := range r.unseen {
		field := fields[u.Field]
		warning := fmt.Sprintf("No record of %s has had the field %q, so it is NULL.", r.plan.Name, cmp.Or(field.Path, field.Name))
		if u.Nearest != "" {
			warning += fmt.Sprintf(" The nearest field seen is %q.", u.Nearest)
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

// unavailableValues warns of the columns in which a source's rows lack a large value.
func unavailableValues(source string, columns []string) (warnings []string) {
	for _, name := range columns {
		warnings = append(warnings, fmt.Sprintf("Some rows of %s lack %q, since the database left that large value out of an update and no earlier record had it. "+
			"They have NULL there, or are held back if it is NOT NULL. REPLICA IDENTITY FULL makes the database send it.", source, name))
	}
	return warnings
}
