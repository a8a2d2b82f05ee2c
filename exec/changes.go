package exec

import (
	"encoding/json"
	"fmt"
	"sync"

	"braid/column"
	"braid/exec/operator"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// versions numbers the changes of a result, in the order in which it takes them.
type versions struct {
	mu   sync.Mutex
	last int64
}

// loadVersions takes each output's highest from the shards that feed it.
func loadVersions(d *Dataflow) {
	for _, st := range d.stages {
		for _, s := range st.shards {
			summary := &s.env.Summary
			stored := summary.Versions
			if summary.Version != 0 {
				stored = map[plan.ID]int64{0: summary.Version}
			}
			summary.Version, summary.Versions = 0, nil
			for i, output := range d.plan.Outputs {
				d.versions[i].last = max(d.versions[i].last, stored[output.ID])
			}
		}
	}
	storeVersions(d)
}

// raiseVersions goes before any change is written.
func (d *Dataflow) raiseVersions() {
	for i, output := range d.plan.Outputs {
		if output.Changing && d.config.VersionFloor != nil {
			v, floor := &d.versions[i], d.config.VersionFloor(i)
			v.mu.Lock()
			v.last = max(v.last, floor)
			v.mu.Unlock()
		}
	}
}

// storeVersions puts each changing output's highest in the first shard of each stage that feeds
// it. A cluster's shards may part, so there each has it.
func storeVersions(d *Dataflow) {
	for _, st := range d.stages {
		keepers := st.shards
		if d.worker == nil {
			keepers = keepers[:1]
		}
		for _, r := range st.readers {
			if r.stage != toOutput || d.versions[r.output].last == 0 {
				continue
			}
			for _, s := range keepers {
				if s.env.Summary.Versions == nil {
					s.env.Summary.Versions = map[plan.ID]int64{}
				}
				s.env.Summary.Versions[d.plan.Outputs[r.output].ID] = d.versions[r.output].last
			}
		}
	}
}

// HighestVersion is the highest that one machine's state has given a change of any output.
func HighestVersion(planned *plan.Plan, state *storage.Pipeline) (highest int64, _ error) {
	for _, stage := range planned.Stages {
		// The rest of the summary is its operator's.
		var stored json.RawMessage
		if err := state.Task(storage.TaskID{Group: stageGroup(stage.ID)}).LoadSummary(&stored); err != nil {
			return 0, err
		} else if stored == nil {
			continue
		}
		var summary operator.Summary
		if err := json.Unmarshal(stored, &summary); err != nil {
			return 0, fmt.Errorf("%w: a task's summary: %w", storage.ErrCorrupt, err)
		}
		highest = max(highest, summary.Version)
		for _, version := range summary.Versions {
			highest = max(highest, version)
		}
	}
	return highest, nil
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
	return &changeWriter{result: result, versions: versions, row: len(fields) - 3, kept: column.NewBatch(tuple.WithSystem(fields))}
}

// dropIdleUpdates leaves out the updates whose old and new rows have come to be the
// same, as when they differed only in a column of the WHERE. A stage writes the two
// one after the other, in one batch.
func (w *changeWriter) dropIdleUpdates(rows *column.Batch, counts *operator.FlowCounts) *column.Batch {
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
