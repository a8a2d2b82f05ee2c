package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"braid/connectors"
	"braid/exec"
	"braid/storage"
)

// decode takes the round's ith chunk through the dataflow.
func (p *pipeline) decode(worker, i int) error {
	w := &p.round[i]
	if len(w.chunk.Records) == 0 {
		return nil
	}
	file := ""
	if source := w.reader.plan.File; source != nil {
		file = cmp.Or(w.chunk.Next.File, source.Path)
	}
	intake, err := p.dataflow.Intake(worker, w.partition, file)
	if err != nil {
		return err
	}
	for i := range w.chunk.Records {
		if err := p.take(w.reader, worker, intake, &w.chunk.Records[i], nil); err != nil {
			return err
		}
	}
	return intake.Flush()
}

// take decodes a record into an intake. On a retry, its letter may want only one of the
// record's rows.
func (p *pipeline) take(r *reader, worker int, intake *exec.Intake, record *connectors.Record, retried *storage.DeadLetter) error {
	if r.decoders[worker] == nil {
		r.decoders[worker] = r.newDecoder()
	}
	decoder, isTable := r.decoders[worker], r.plan.Table != nil
	var taken exec.Record // a literal would be built, and then copied
	taken.Key, taken.Value, taken.Headers = record.Key, record.Value, record.Headers
	taken.Offset, taken.Stamp = record.Offset, record.Time
	event := 0
	if taken.Final = record.Fault != nil; retried != nil {
		event, taken.Order = retried.Event, retried.Order
	}
	if record.Value == nil && (!isTable || retried == nil && intake.FollowsDelete(record.Key)) {
		intake.Skip()
		return nil
	}
	reason := record.Fault
	if reason == nil {
		reason = r.decode(decoder, intake, record)
	}
	if reason != nil {
		var err error
		if reason, err = p.awaitSchema(r, decoder, intake, record, reason); err != nil {
			return err
		} else if reason != nil {
			return intake.Reject(&taken, event, reason)
		}
	}

	rows := intake.Decoded.Rows - intake.Pending()
	if rows == 0 || event > rows {
		intake.Skip()
		return nil
	}
	if record.Value != nil && !r.gaveRows.Load() {
		r.gaveRows.Store(true)
	}
	if event > 0 {
		return intake.KeepOnly(&taken, event)
	} else if !r.plan.Format.Debezium || record.Value == nil {
		return intake.Add(&taken)
	}
	change := decoder.(connectors.ChangeDecoder).Change()
	if taken.Delete, taken.DeletedAt = change.Delete, change.Time; change.Delete && !isTable {
		intake.Skip()
		return nil
	}
	return intake.AddChange(&taken, change.Unchanged)
}

func (r *reader) decode(decoder connectors.Decoder, intake *exec.Intake, record *connectors.Record) error {
	switch {
	case record.Value != nil:
		return decoder.Decode(record.Value, intake.Decoded)
	case len(r.key) > 0:
		return decoder.DecodeKey(record.Key, r.key, intake.Decoded)
	}
	// The key is computed, from the record's own.
	for _, v := range intake.Decoded.Columns {
		v.AppendNull()
	}
	intake.Decoded.Rows++
	return nil
}

// awaitSchema sorts a decoder's error. It decodes again for as long as the registry is
// out of reach, and gives either what is wrong with the record or what stops the pipeline.
func (p *pipeline) awaitSchema(r *reader, decoder connectors.Decoder, intake *exec.Intake, record *connectors.Record, first error) (reason, err error) {
	if reason = first; errors.Is(reason, connectors.ErrRetryable) {
		p.stalled.Store(true)
		reason = p.retry(p.reading, r.plan.Name+"'s schemas", func() error { return r.decode(decoder, intake, record) })
	}
	switch {
	case reason != nil && p.reading.Err() != nil && errors.Is(reason, p.reading.Err()):
		return nil, reason
	case errors.Is(reason, connectors.ErrMisconfigured):
		// Rows have moved by now, so this is a failure while running.
		return nil, fmt.Errorf("%s, offset %d: %s", r.plan.Name, record.Offset, reason.Error())
	}
	return reason, nil
}

// rateMark counts rows, of which a record or a join may give many.
func (p *pipeline) rateMark() rateMark {
	stats, letters := p.monitor.counts(), p.monitor.letterCount()
	var read, joined int64
	for _, source := range stats.Sources {
		read += source.Tallies[0].In + source.Tallies[0].Unnested
	}
	for _, stage := range stats.Stages {
		joined = max(joined, stage.Out.In+stage.Out.Unnested)
	}
	return rateMark{max(read, joined), letters}
}

// checkInput looks for signs that the records are not what the SQL takes them for.
func (p *pipeline) checkInput(atEnd bool) error {
	// A field that some records lack gets this long to show itself.
	const fieldsInterval = 5 * time.Second
	if p.fieldsChecked.IsZero() || p.records == 0 {
		p.fieldsChecked = time.Now()
	}
	if atEnd || time.Since(p.fieldsChecked) >= fieldsInterval {
		p.fieldsChecked = time.Now()
		var warnings []string
		for _, r := range p.readers {
			warnings = append(warnings, r.unseenFields()...)
		}
		p.monitor.setUnseen(warnings, !atEnd)
	}
	if limit := p.plan.Options.MaxErrorRate; limit > 0 {
		if err := p.rate.check(limit, p.rateMark(), atEnd); err != nil {
			return fmt.Errorf("%w. The last was %s", err, p.monitor.lastRejection())
		}
	}
	return nil
}

// unseenFields warns of the declared fields that no worker has seen in a record.
func (r *reader) unseenFields() (warnings []string) {
	var unseen []connectors.UnseenField
	first := true
	for _, decoder := range r.decoders {
		watcher, watches := decoder.(connectors.FieldWatcher)
		if !watches || !r.gaveRows.Load() {
			continue
		}
		own := watcher.Unseen()
		if first {
			unseen, first = slices.Clone(own), false
		}
		unseen = slices.DeleteFunc(unseen, func(u connectors.UnseenField) bool {
			return !slices.ContainsFunc(own, func(o connectors.UnseenField) bool { return o.Field == u.Field })
		})
	}
	fields := decodedFields(r.plan)
	for _, u := range unseen {
		field := fields[u.Field]
		warning := fmt.Sprintf("No record of %s has had the field %q, so it is NULL.", r.plan.Name, cmp.Or(field.Path, field.Name))
		if u.Nearest != "" {
			warning += fmt.Sprintf(" The nearest field seen is %q.", u.Nearest)
		}
		warnings = append(warnings, warning)
	}
	return warnings
}
