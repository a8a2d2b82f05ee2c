package exec

import (
	"bytes"
	"sync"

	"braid/column"
	"braid/planner"
	"braid/storage"
)

// versions numbers the changes of a result, in the order in which it takes them.
type versions struct {
	mu   sync.Mutex
	last int64
}

// settler is an operator that gathers an epoch's changes, and acts on their sum.
type settler interface {
	// settle writes the net change since the last commit. A commit follows.
	settle() error
	// unsettled is the number of rows that wait for that.
	unsettled() int
}

// Unsettled is the number of records that wait for Settle.
func (d *Dataflow) Unsettled() (records int) {
	for _, st := range d.stages {
		for _, s := range st.shards {
			records += s.operator.(settler).unsettled()
		}
	}
	return records
}

// Settle writes the net change that the epoch has made to a changing result, with
// versions above floor. It goes straight before Commit.
func (d *Dataflow) Settle(floor int64) error {
	// A cluster's shards may part, so there each keeps the highest version.
	keepers := d.stages[len(d.stages)-1].shards
	if d.worker == nil {
		keepers = keepers[:1]
	}
	d.versions.last = floor
	for _, s := range keepers {
		d.versions.last = max(d.versions.last, s.summary.Version)
	}
	for _, st := range d.stages {
		err := ForEach(d.config.Workers, len(st.shards), func(_, i int) error {
			if err := st.shards[i].operator.(settler).settle(); err != nil {
				return err
			}
			return st.shards[i].flush()
		})
		if err != nil {
			return err
		}
	}
	for _, s := range keepers {
		s.summary.Version = d.versions.last
	}
	return nil
}

// HighestVersion is the highest that one machine's state has given a change.
func HighestVersion(plan *planner.Plan, state *storage.Pipeline) (int64, error) {
	var summary shardSummary
	if !plan.Changing {
		return 0, nil
	}
	err := state.Task(storage.TaskID{Group: firstStageGroup + uint16(len(plan.Stages)-1)}).LoadSummary(&summary)
	return summary.Version, err
}

// endChange completes a row whose values have been written. Should it become a dead
// letter, that names the record which caused it.
func endChange(to *column.Batch, row *digest, deleted bool, cause order) {
	own := to.Columns[width(to)-2:]
	own[0].AppendBytes(row[:])
	own[1].AppendBool(deleted)
	trailerOf(to).appendOrder(cause)
	to.Rows++
}

// appendOrder adds the trailer of a row that is on time.
func (t trailer) appendOrder(o order) {
	t.time.AppendWord(o.time)
	t.origin.AppendWord(o.origin)
	t.offset.AppendWord(o.offset)
	t.late.EndValue()
}

// changeWriter is the end of one task's flow into a changing result.
type changeWriter struct {
	result   Result
	versions *versions
	// row is the column _row, which _version and _deleted follow.
	row       int
	kept      *column.Batch
	selection []int32
}

func newChangeWriter(result Result, versions *versions, fields []column.Field) *changeWriter {
	return &changeWriter{result: result, versions: versions, row: len(fields) - 3, kept: column.NewBatch(withTrailer(fields))}
}

// dropIdleUpdates leaves out the updates whose old and new rows have come to be the
// same, as when they differed only in a column of the WHERE. A stage writes the two
// one after the other, in one batch.
func (w *changeWriter) dropIdleUpdates(rows *column.Batch, counts *flowCounts) *column.Batch {
	deleted := rows.Columns[w.row+2].Words
	w.selection = w.selection[:0]
	for i := 0; i < rows.Rows; i++ {
		if deleted[i] == 1 && i+1 < rows.Rows && deleted[i+1] == 0 && sameValues(rows.Columns[:w.row+1], i, i+1) {
			i++
		} else {
			w.selection = append(w.selection, int32(i))
		}
	}
	if len(w.selection) == rows.Rows {
		return rows
	}
	counts.Filtered += int64(rows.Rows - len(w.selection))
	w.kept.Reset()
	w.kept.Gather(rows, w.selection)
	return w.kept
}

func sameValues(vectors []*column.Vector, i, j int) bool {
	for _, v := range vectors {
		if v.IsNull(i) != v.IsNull(j) || !v.Equal(i, v, j) {
			return false
		}
	}
	return true
}

// Append fills in the batch's _version, which the flow computes for it to overwrite, so
// that a dead letter has it too. Tasks take turns, so that the target gets the changes
// in the order of their versions.
func (w *changeWriter) Append(rows *column.Batch, reject func(int, error)) error {
	w.versions.mu.Lock()
	defer w.versions.mu.Unlock()
	versions := rows.Columns[w.row+1].Words[:rows.Rows]
	for i := range versions {
		w.versions.last++
		versions[i] = w.versions.last
	}
	return w.result.Append(rows, reject)
}

// edit is the net change to one row in an epoch. Its values are as storage.AppendValue
// has them, and nil where there was or is no row.
type edit struct {
	row      digest
	old, new []byte
	cause    order
}

func (e *edit) changesNothing() bool { return bytes.Equal(e.old, e.new) }
