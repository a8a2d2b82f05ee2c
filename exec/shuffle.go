package exec

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"slices"
	"sync"

	"braid/column"
)

// A record of the shuffle begins with its kind:
//
//	'b' revision[uvarint] stage[uvarint] input[uvarint] a shuffleBlock
//	'r' a report, as JSON
//	'p' sender[uvarint] bytes    a part of a record that is too long, which the next ends
//	'e' sender[uvarint] bytes    the last such part
const (
	blockRecord, reportRecord = 'b', 'r'
	partRecord, endRecord     = 'p', 'e'

	// shuffleBytes ends a block, and maxShuffleRecord is well under what Kafka takes.
	shuffleBytes, maxShuffleRecord = 128 << 10, 500 << 10
)

// outlet gathers the rows for one shard of a stage.
type outlet struct {
	mu     sync.Mutex
	inputs [2]shuffleBlock
}

// shuffle is the exchange of a cluster. It splits batches by key in the same way, and
// sends each shard its rows through Kafka, even where that shard is on this machine.
type shuffle struct {
	splitter
	*worker
	stage, input int
}

func (x *shuffle) Append(batch *column.Batch, _ func(int, error)) error {
	for slot, rows := range x.split(batch) {
		for ; len(rows) > 0; rows = rows[min(len(rows), chunkRows/4):] {
			if err := x.add(slot, batch, rows[:min(len(rows), chunkRows/4)]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *shuffle) add(slot int, batch *column.Batch, rows []int32) error {
	o := &x.outlets[x.stage][slot]
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.inputs[x.input].add(batch, rows); o.inputs[x.input].size < shuffleBytes {
		return nil
	}
	return x.empty(x.stage, slot, x.input)
}

// empty sends an outlet's blocks from an input on. A table is on the right, and so its
// records go before the rows that were read after them.
func (w *worker) empty(stage, slot, from int) error {
	for input := rightSide; input >= from; input-- {
		block := &w.outlets[stage][slot].inputs[input]
		if block.rows == 0 {
			continue
		}
		if err := w.withdrawRelease(); err != nil {
			return err
		}
		record := []byte{blockRecord}
		for _, n := range [...]int{w.Revision, stage, input} {
			record = binary.AppendUvarint(record, uint64(n))
		}
		if err := w.send(slot, block.seal(record)); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) send(slot int, record []byte) error {
	if len(record) <= maxShuffleRecord {
		return w.Send(slot, record)
	}
	w.sendingParts.Lock()
	defer w.sendingParts.Unlock()
	for len(record) > 0 {
		size, kind := min(len(record), maxShuffleRecord), byte(partRecord)
		if size == len(record) {
			kind = endRecord
		}
		part := binary.AppendUvarint([]byte{kind}, uint64(w.slots[0].number))
		if err := w.Send(slot, append(part, record[:size]...)); err != nil {
			return err
		}
		record = record[size:]
	}
	return nil
}

// inbox is where one goroutine decodes the blocks that it receives.
type inbox struct {
	batches [][2]*column.Batch
	hashes  []uint64
	rows    []int32
}

// ErrRevised says that another worker has gone on to a later plan.
var ErrRevised = errors.New("the pipeline has been changed")

// Receive takes a record from a slot's partition of the shuffle. Like an intake, it may be
// called on each worker's goroutine at once, for different slots.
func (d *Dataflow) Receive(worker, number int, record []byte) error {
	w := d.worker
	s := w.byNumber[number]
	if len(record) == 0 {
		return errShuffle
	}
	kind, rest := record[0], record[1:]
	if kind == reportRecord {
		return s.hear(w, rest)
	}
	s.hasRows = true
	var numbers [3]int
	for i := 0; i < len(numbers) && (i == 0 || kind == blockRecord); i++ {
		number, n := binary.Uvarint(rest)
		if n <= 0 || number >= 1<<31 {
			return errShuffle
		}
		numbers[i], rest = int(number), rest[n:]
	}
	switch kind {
	case blockRecord:
		return d.receiveBlock(&w.inboxes[worker], s, numbers[0], numbers[1], numbers[2], rest)
	case partRecord:
		// Other senders' records come between the parts, so a commit may too.
		s.summary.Parts[numbers[0]] = append(s.summary.Parts[numbers[0]], rest...)
		return nil
	case endRecord:
		whole := slices.Concat(s.summary.Parts[numbers[0]], rest)
		delete(s.summary.Parts, numbers[0])
		if len(whole) > 0 && (whole[0] == blockRecord || whole[0] == reportRecord) {
			return d.Receive(worker, number, whole)
		}
	}
	return errShuffle
}

func (d *Dataflow) receiveBlock(in *inbox, s *ownSlot, revision, stage, input int, block []byte) error {
	if revision > d.worker.Revision {
		return ErrRevised
	} else if revision < d.worker.Revision || stage >= len(d.stages) || input >= len(d.plan.Stages[stage].Inputs) {
		return errShuffle
	}
	plan, batch := &d.plan.Stages[stage].Inputs[input], &in.batches[stage][input]
	if *batch == nil {
		*batch = column.NewBatch(withTrailer(plan.Flow.Columns))
	}
	if err := readShuffleBlock(block, *batch); err != nil {
		return err
	}
	in.hashes = key(plan.Key).hash(in.hashes, *batch)
	for len(in.rows) < (*batch).Rows {
		in.rows = append(in.rows, int32(len(in.rows)))
	}
	for rows := range slices.Chunk(in.rows[:(*batch).Rows], chunkRows/4) {
		if err := d.stages[stage].shards[s.place].operator.push(input, *batch, rows, in.hashes); err != nil {
			return err
		}
	}
	return nil
}

// broadcast sends all that has gathered, and after it the worker's report, if that is news.
func (d *Dataflow) broadcast() error {
	w := d.worker
	for stage, outlets := range w.outlets {
		for slot := range outlets {
			if err := w.empty(stage, slot, leftSide); err != nil {
				return err
			}
		}
	}
	return w.announce(d.report())
}

// withdrawRelease goes before a block. A slot may get that well before the report that follows
// it, and must not let its rows go for a silence that they have ended.
func (w *worker) withdrawRelease() error {
	w.announcing.Lock()
	defer w.announcing.Unlock()
	if w.sent == nil {
		return nil
	}
	r := *w.sent
	r.Silent, r.Stages = 0, slices.Clone(r.Stages)
	for i := range r.Stages {
		r.Stages[i].Release = r.Stages[i].Watermark
	}
	return w.announce(&r)
}

func (w *worker) announce(r *report) error {
	if r.equal(w.sent) {
		return nil
	}
	w.sent = r
	encoded, err := json.Marshal(r)
	record := append([]byte{reportRecord}, encoded...)
	for slot := 0; slot < len(w.slots[0].heard) && err == nil; slot++ {
		err = w.send(slot, record)
	}
	return err
}
