package exec

// dues has a time for all open rows, and one for those that have no pair yet.
type dues struct{ open, waiting int64 }

var neverDue = dues{afterAll, afterAll}

// note lowers the times to an open row's. They stay short of neverDue, which says that
// there is no such row.
func (d *dues) note(row *link) {
	due := min(row.due, afterAll-1)
	if d.open = min(d.open, due); row.flags&matched == 0 {
		d.waiting = min(d.waiting, due)
	}
}

func (d *dues) lowerTo(other dues) {
	d.open, d.waiting = min(d.open, other.open), min(d.waiting, other.waiting)
}

func (d *dues) before(horizon dues) bool { return d.open < horizon.open || d.waiting < horizon.waiting }

// hasten brings a row's due time forward.
func (l *rowLog) hasten(h held, due int64) {
	h.due = min(h.due, due)
	if l.earliest.note(h.link); h.block.cold {
		l.cold.blocks[h.id/blockRows-l.Front].earliest.note(h.link)
	} else {
		h.block.earliest.note(h.link)
	}
}

// sweep visits the open rows that are due before a time. The visitor closes a row, puts
// off its due time, or meets it again in the next sweep. It reads no other row of the log.
func (l *rowLog) sweep(before int64, visit func(held) error) error {
	return l.sweepBoth(dues{before, before}, visit)
}

// sweepBoth is sweep with a time of their own for the rows that have no pair.
func (l *rowLog) sweepBoth(horizon dues, visit func(held) error) (err error) {
	if !l.earliest.before(horizon) {
		return nil
	}
	l.earliest = neverDue
	for i := 0; i < len(l.cold.blocks) && err == nil; i++ {
		note, number := &l.cold.blocks[i], l.Front+uint64(i)
		if note.earliest.before(horizon) {
			note.earliest, err = l.readCold(number).sweep(number, horizon, visit)
		}
		l.earliest.lowerTo(note.earliest)
	}
	for i := 0; i < len(l.blocks) && err == nil; i++ {
		b := l.blocks[i]
		if b.earliest.before(horizon) {
			b.earliest, err = b.sweep(l.Hot+uint64(i), horizon, visit)
		}
		l.earliest.lowerTo(b.earliest)
	}
	return err
}

func (b *block) sweep(number uint64, horizon dues, visit func(held) error) (left dues, err error) {
	left = neverDue
	for position := 0; position < len(b.links) && err == nil; position++ {
		row := &b.links[position]
		if row.flags&closed == 0 && (row.due < horizon.open || row.flags&matched == 0 && row.due < horizon.waiting) {
			err = visit(held{row, b, number*blockRows + uint64(position)})
		}
		if row.flags&closed == 0 {
			left.note(row)
		}
	}
	return left, err
}

// evict visits the oldest open rows, which the visitor closes, until a share of the log's
// bytes has gone. It returns their number.
func (l *rowLog) evict(share float64, visit func(held) error) (rows int64, err error) {
	keep := l.quota.keep(l.Bytes, share)
	defer func() { l.quota.settle(keep, l.Bytes) }()
	for number := l.Front; float64(l.Bytes) > keep && number < l.Hot+uint64(len(l.blocks)); number++ {
		b := l.at(number * blockRows).block
		for position := 0; position < len(b.links) && float64(l.Bytes) > keep; position++ {
			if h := (held{&b.links[position], b, number*blockRows + uint64(position)}); h.flags&closed == 0 {
				l.mark(h, evicted)
				if rows, err = rows+1, visit(h); err != nil {
					return rows, err
				}
			}
		}
		if b.cold && b.open == 0 {
			l.cold.blocks[number-l.Front].earliest = neverDue
		}
	}
	return rows, nil
}
