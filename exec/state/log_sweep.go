package state

import "braid/exec/nanos"

// DueTimes has one time for all open rows, which goes by the watermark, and one for the
// unmatched rows whose wait the emit frontier can end.
type DueTimes struct{ Open, Waiting int64 }

var neverDue = DueTimes{nanos.Max, nanos.Max}

// note lowers the times to an open row's. They stay short of neverDue, which says that
// there is no such row.
func (d *DueTimes) note(row *rowHead) {
	due := min(row.Due, nanos.Max-1)
	d.Open = min(d.Open, due)
	if row.waits() {
		d.Waiting = min(d.Waiting, due)
	}
}

func (row *rowHead) waits() bool { return row.Flags&Matched == 0 && !row.Parked }

func (row *rowHead) isDue(horizon DueTimes) bool {
	return row.Flags&Closed == 0 && (row.Due < horizon.Open || row.waits() && row.Due < horizon.Waiting)
}

func (d *DueTimes) lowerTo(other DueTimes) {
	d.Open, d.Waiting = min(d.Open, other.Open), min(d.Waiting, other.Waiting)
}

func (d *DueTimes) before(horizon DueTimes) bool {
	return d.Open < horizon.Open || d.Waiting < horizon.Waiting
}

// Hasten brings a row's due time forward.
func (l *Log) Hasten(h Row, due int64) {
	h.Due, h.Parked = min(h.Due, due), false
	l.earliest.note(h.rowHead)
	if h.block.cold {
		l.cold.blocks[h.ID/blockRows-l.Front].earliest.note(h.rowHead)
	} else {
		h.block.earliest.note(h.rowHead)
	}
}

// Sweep visits the open rows that are due before a time. The visitor closes a row, puts
// off its due time, or meets it again in the next sweep. It reads no other row of the log.
func (l *Log) Sweep(before int64, visit func(Row) error) error {
	return l.SweepBoth(DueTimes{before, before}, visit)
}

// HasDue reports whether SweepBoth may have a row to visit.
func (l *Log) HasDue(horizon DueTimes) bool { return l.Open > 0 && l.earliest.before(horizon) }

// SweepBoth is Sweep with a time of their own for the unmatched rows.
func (l *Log) SweepBoth(horizon DueTimes, visit func(Row) error) (err error) {
	if !l.earliest.before(horizon) {
		return nil
	}
	l.earliest = neverDue
	for number := l.Front; number < l.Hot && err == nil; number++ {
		note := &l.cold.blocks[number-l.Front]
		if note.earliest.before(horizon) {
			note.earliest, err = l.readCold(number).sweep(number, horizon, visit)
		}
		l.earliest.lowerTo(note.earliest)
		// After a jump of the watermark, the flags of all the closed rows would not fit in memory.
		if number == l.Front && note.earliest == neverDue {
			l.dropCold()
		}
	}
	for i := 0; i < len(l.blocks) && err == nil; i++ {
		b := l.blocks[i]
		if b.earliest.before(horizon) {
			if l.WarmDue != nil {
				l.announceDue(b, horizon)
			}
			b.earliest, err = b.sweep(l.Hot+uint64(i), horizon, visit)
		}
		l.earliest.lowerTo(b.earliest)
	}
	return err
}

func (b *block) sweep(number uint64, horizon DueTimes, visit func(Row) error) (left DueTimes, err error) {
	left = neverDue
	for position := 0; position < len(b.links) && err == nil; position++ {
		row := &b.links[position]
		if row.isDue(horizon) {
			err = visit(Row{row, b, number*blockRows + uint64(position)})
		}
		if row.Flags&Closed == 0 {
			left.note(row)
		}
	}
	return left, err
}

// Evict visits the oldest open rows, which the visitor closes, until a share of the log's
// bytes has gone. It returns their number.
func (l *Log) Evict(share float64, visit func(Row) error) (rows int64, err error) {
	keep := l.quota.keep(l.Bytes, share)
	defer func() { l.quota.record(keep, l.Bytes) }()
	err = l.CloseOldest(func() bool { return float64(l.Bytes) > keep }, func(h Row) error {
		l.Mark(h, Evicted)
		rows++
		return visit(h)
	})
	return rows, err
}

// CloseOldest visits the open rows in the order of their arrival, while more returns true. The visitor closes each.
func (l *Log) CloseOldest(more func() bool, visit func(Row) error) error {
	for number := l.Front; more() && number < l.Hot+uint64(len(l.blocks)); number++ {
		b := l.At(number * blockRows).block
		for position := 0; position < len(b.links) && more(); position++ {
			if h := (Row{&b.links[position], b, number*blockRows + uint64(position)}); h.Flags&Closed == 0 {
				if err := visit(h); err != nil {
					return err
				}
			}
		}
		if b.cold && b.open == 0 {
			l.cold.blocks[number-l.Front].earliest = neverDue
		}
	}
	return nil
}

// EarliestDue is at or before the due time of every open row.
func (l *Log) EarliestDue() int64 { return l.earliest.Open }
