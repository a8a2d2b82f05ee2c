package engine

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/column"
	"braid/connectors"
	"braid/planner"
	"braid/storage"
)

// appendLetter adds a letter to a batch of planner.DeadLetterFields.
func appendLetter(rows *column.Batch, pipeline string, letter *storage.DeadLetter) {
	record := letter.Record
	if record == nil {
		record = letter.Key // a tombstone has nothing else
	}
	text := record
	if !utf8.Valid(text) {
		text = nil
	}
	values := map[string][]byte{
		"pipeline": []byte(pipeline), "source": []byte(letter.Source), "reason": []byte(letter.Reason),
		"record": text, "bytes": record, "row": letter.Row,
	}
	words := map[string]int64{"time": letter.Time.UnixMilli(), "partition": int64(letter.Partition), "offset": letter.Offset}
	for i, field := range planner.DeadLetterFields {
		switch v := rows.Columns[i]; {
		case field.Type.Kind.InWords():
			v.AppendWord(words[field.Name])
		case values[field.Name] == nil:
			v.AppendNull()
		default:
			v.AppendBytes(values[field.Name])
		}
	}
	rows.Rows++
}

// onDeadLetter tells of a letter, and copies it where the pipeline asks for that. The
// copy goes through the outbox, so it too is written exactly once.
func (p *pipeline) onDeadLetter(letter storage.DeadLetter) error {
	p.monitor.deadLetter(letter)
	if p.copies == nil {
		return nil
	}
	return p.copyLetter(letter)
}

func (p *pipeline) copyLetter(letter storage.DeadLetter) error {
	// A Kafka record has a megabyte, and this one holds the bytes twice.
	const longestCopy = 100 << 10
	letter.Record, letter.Row = head(letter.Record, longestCopy), head(letter.Row, longestCopy)
	row := column.NewBatch(column.Types(planner.DeadLetterFields))
	appendLetter(row, p.plan.Name, &letter)
	return p.copies.Append(row, func(_ int, reason error) {
		p.monitor.remind("copy", "a dead letter is kept, but %s refused its copy: %v", targetName(*p.plan.Options.DeadLetters), reason)
	})
}

// limitLetters drops the oldest letters past the pipeline's limit, and says so.
func (p *pipeline) limitLetters() error {
	limit := p.plan.Options.MaxDeadLetterBytes
	if limit == 0 {
		return nil
	}
	// A cluster's worker divides it among those of its slots that have any.
	var dropped, sharers int64
	for _, state := range p.states() {
		sharers += min(state.Letters().Count(), 1)
	}
	var err error
	for _, state := range p.states() {
		count, errLimit := state.LimitDeadLetters(limit / max(sharers, 1))
		dropped, err = dropped+count, errors.Join(err, errLimit)
	}
	if dropped > 0 {
		p.monitor.remind("limit", "dropped the %s oldest dead letters, to stay under max_dead_letters = '%s'", humanize.Comma(dropped), humanize.IBytes(uint64(limit)))
	}
	return err
}

// errorRate follows the share of recent rows that are rejected.
type errorRate struct {
	// The window is from the older of the two marks to now.
	older, newer rateMark
}

type rateMark struct{ rows, letters int64 }

// check fails where the share is above limit. Short of the end it waits for enough
// rows that a few bad ones together are not taken for a trend.
func (r *errorRate) check(limit float64, now rateMark, atEnd bool) error {
	rows, letters := now.rows-r.older.rows, now.letters-r.older.letters
	enough := max(100, int64(10/limit))
	if (rows >= enough || atEnd) && float64(letters) > limit*float64(rows) {
		return fmt.Errorf("%s of the last %s rows were rejected, which is over max_error_rate = %g; mend the cause, or raise the option",
			humanize.Comma(letters), humanize.Comma(rows), limit)
	}
	if now.rows-r.newer.rows >= enough {
		r.older, r.newer = r.newer, now
	}
	return nil
}

// retrial is a RETRY DEAD LETTERS on its way through a pipeline's loop.
type retrial struct {
	// due has the states that are not through. next is the first letter of the first that
	// has not been tried.
	due         []dueLetters
	next        uint64
	tried, left int64
	// done is closed once outcome is set.
	done    chan struct{}
	outcome api.Notice
}

// dueLetters are those that a state had when the retrial began.
type dueLetters struct {
	state   *storage.Pipeline
	letters storage.Letters
}

func (r *retrial) add(state *storage.Pipeline, letters storage.Letters) {
	r.due = append(r.due, dueLetters{state, letters})
}

// retrySome tries a batch of letters. Each is removed in the commit that holds its
// rows, or the new letter that it has become, so none is written twice.
func (p *pipeline) retrySome() error {
	const batch = 5000
	r, due, count := p.retrial, p.retrial.due[0], 0
	before := p.monitor.letterCount()
	p.dataflow.Retrying = true
	defer func() { p.dataflow.Retrying = false }()
	err := due.letters.From(r.next, func(letter storage.DeadLetter) (err error) {
		if count++; count > batch {
			return storage.ErrStopScan
		}
		r.next, r.tried = letter.Number+1, r.tried+1
		removed := false
		switch letter.Retry {
		case storage.RetryRecord:
			removed, err = true, p.retryRecord(&letter)
		case storage.RetryResult:
			removed, err = p.dataflow.RetryResult(&letter)
		}
		if removed {
			due.state.RemoveDeadLetter(letter)
		} else {
			r.left++
		}
		return err
	})
	if err == nil {
		err = p.advance()
	}
	if err == nil {
		err = p.commit()
	}
	r.left += p.monitor.letterCount() - before
	p.rate = errorRate{older: p.rateMark(), newer: p.rateMark()}
	if err != nil || count > batch {
		return err
	}
	r.due, r.next = r.due[1:], 0
	if err := p.shift.noteRetried(due.state); err != nil || len(r.due) > 0 {
		return err
	}
	r.outcome = api.Notice{
		Pipeline: p.plan.Name, Warning: r.left > 0,
		Text: fmt.Sprintf("retried %s dead letters, of which %s are still set aside", humanize.Comma(r.tried), humanize.Comma(r.left)),
	}
	p.config.Notify(r.outcome)
	p.retrial = nil
	close(r.done)
	return nil
}

func (p *pipeline) retryRecord(letter *storage.DeadLetter) error {
	source := letter.SourceIndex
	if source < 0 || source >= len(p.readers) {
		return fmt.Errorf("%w: the source of dead letter %d", storage.ErrCorrupt, letter.Number)
	}
	intake, err := p.dataflow.Intake(0, p.dataflow.Partition(source, letter.Partition), letter.File)
	if err != nil {
		return err
	}
	intake.Reopen()
	record := connectors.Record{Key: letter.Key, Value: letter.Record, Headers: letter.Headers, Offset: letter.Offset, Time: letter.Stamp}
	if err := p.take(p.readers[source], 0, intake, &record, letter); err != nil {
		return err
	}
	return intake.Flush()
}
