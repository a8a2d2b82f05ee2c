package exec

import (
	"slices"

	"braid/column"
	"braid/exec/expr"
	"braid/exec/invariants"
	"braid/exec/operator"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// flow runs a planner.Flow on the goroutine of the task that feeds it.
type flow struct {
	reader reader
	steps  []*step
	end    Result
	// mender is the target behind the end, or nil.
	mender column.Mender
	// mayRetry is set where the end is a target to which a refused row can be offered again.
	mayRetry bool
	letters  *letters
	// fields names the columns that reach the end.
	fields   []column.Field
	failures expr.Failures
	// changes is set where the end is a changing result.
	changes *changeWriter
	// inPlace is set where that result has gained columns. A row on which one of those fails may be
	// in the target from before, so its retraction goes on with NULL there.
	inPlace bool

	// refused lists the rows that the end has just rejected.
	refused []refusal
	refuse  func(row int, reason error)
}

type refusal struct {
	row    int
	reason error
}

type step struct {
	// fields names the columns that reach the step.
	fields []column.Field
	// deleted is the column _deleted where those rows are changes, and else negative.
	deleted int
	filter  *expr.Program
	unnest  *expr.Program
	// unread flags the columns that no later step reads.
	unread   []bool
	projects []*expr.Program
	// projected borrows its vectors, and kept owns them.
	projected column.Batch
	kept      *column.Batch
	selection []int32
	// thinned is the input of a filter that has left the unread columns out of kept.
	thinned *column.Batch
}

func newFlow(r reader, fields []column.Field, end Result, letters *letters) (*flow, error) {
	d := letters.dataflow
	f := &flow{reader: r, end: end, mayRetry: r.stage == toOutput, letters: letters, fields: r.flow.Columns}
	f.mender, _ = end.(column.Mender)
	f.refuse = func(row int, reason error) { f.refused = append(f.refused, refusal{row, reason}) }
	if r.stage == toOutput && d.plan.Outputs[r.output].Changing {
		f.changes = newChangeWriter(end, &d.versions[r.output], f.fields)
		// A topic goes by the order of its records, so there an old change would undo newer ones.
		f.end, f.mayRetry = f.changes, !d.plan.Outputs[r.output].Target.To.Ordered
		f.inPlace = d.refillsOf(r) > 0
	}
	deleted := -1
	if d.plan.IsChanging(r.flow) {
		deleted = len(fields) - 1
	}
	for n, planned := range r.flow.Steps {
		s := &step{fields: fields, deleted: deleted}
		var err error
		switch {
		case planned.Filter != nil:
			s.unread = unreadAfterFilter(len(fields), r.flow.Steps[n+1:])
			s.filter, err = d.config.Databases.Compile(planned.Filter)
		case planned.Unnest != nil:
			s.unread = unreadColumns(len(fields), r.flow.Steps[n+1:])
			fields = append(slices.Clip(fields), column.Field{Name: "element", Type: planned.Unnest.Type.Element()})
			s.unnest, err = d.config.Databases.Compile(planned.Unnest)
		default:
			deleted = slices.IndexFunc(planned.Project, func(e *plan.Expr) bool { return e.Op == plan.OpColumn && e.Column == deleted })
			fields = make([]column.Field, len(planned.Project))
			s.projects = make([]*expr.Program, len(planned.Project))
			for i := 0; i < len(fields) && err == nil; i++ {
				e := planned.Project[i]
				fields[i] = column.Field{Name: e.String(), Type: e.Type}
				s.projects[i], err = d.config.Databases.Compile(e)
			}
		}
		if err != nil {
			return nil, err
		}
		s.kept = column.NewBatch(tuple.WithSystem(fields))
		f.steps = append(f.steps, s)
	}
	return f, nil
}

// run takes a batch through the steps and hands what is left to the end.
func (f *flow) run(rows *column.Batch, counts *operator.FlowCounts) error {
	counts.In += int64(rows.Rows)
	return f.runSteps(f.steps, rows, counts)
}

func (f *flow) runSteps(steps []*step, rows *column.Batch, counts *operator.FlowCounts) (err error) {
	for i, s := range steps {
		if s.unnest != nil {
			return f.unnest(s, rows, counts, func() error { return f.runSteps(steps[i+1:], s.kept, counts) })
		}
		rows, err = f.apply(s, rows, counts)
		if err != nil || rows.Rows == 0 {
			return err
		}
	}
	if f.changes != nil {
		rows = f.changes.dropIdleUpdates(rows, counts)
	}
	if invariants.Enabled {
		tuple.CheckBatch(rows)
	}
	f.refused = f.refused[:0]
	if err := f.end.Append(rows, f.refuse); err != nil {
		return err
	}
	if f.mender != nil {
		f.mender.DrainMends(&counts.Mended)
	}
	counts.Passed += int64(rows.Rows - len(f.refused))
	counts.Rejected += int64(len(f.refused))
	for _, r := range f.refused {
		if err := f.letters.refuse(tuple.Ref{Batch: rows, Row: r.row}, f, r.reason); err != nil {
			return err
		}
	}
	return nil
}

func (f *flow) apply(s *step, in *column.Batch, counts *operator.FlowCounts) (*column.Batch, error) {
	f.failures.Reset()
	s.thinned = nil
	out := in
	var verdicts []int64
	if s.filter != nil {
		verdicts = s.filter.Eval(in, &f.failures).Words
		s.filter.DrainMends(&counts.Mended)
	} else {
		out = s.project(in, &f.failures, &counts.Mended)
	}
	failed := f.failures.Len()
	if s.filter == nil && failed == 0 {
		return out, nil
	}

	if failed == 0 {
		s.selection = selectTrue(s.selection, verdicts[:in.Rows])
		counts.Filtered += int64(in.Rows - len(s.selection))
		return s.keepSelected(in), nil
	}

	f.restoreUnread(s)
	s.selection = s.selection[:0]
	rejected := 0
	for row := range in.Rows {
		if f.failures.Err(row) != nil {
			if s.deleted >= 0 && in.Columns[s.deleted].Words[row] == 1 {
				if f.inPlace && s.filter == nil {
					s.selection = append(s.selection, int32(row))
				}
				continue // otherwise the row that it retracts was rejected here too
			}
			rejected++
			if err := f.letters.reject(tuple.Ref{Batch: in, Row: row}, s.fields, f, f.failures.Err(row)); err != nil {
				return nil, err
			}
		} else if s.filter == nil || verdicts[row] == 1 {
			s.selection = append(s.selection, int32(row))
		}
	}
	counts.Rejected += int64(rejected)
	counts.Filtered += int64(in.Rows - rejected - len(s.selection))
	if len(s.selection) == in.Rows {
		return out, nil
	}
	s.kept.Reset()
	s.kept.Gather(out, s.selection)
	return s.kept, nil
}

func (s *step) project(in *column.Batch, failures *expr.Failures, mended *column.MendCounts) *column.Batch {
	vectors := s.projected.Columns[:0]
	for _, program := range s.projects {
		vectors = append(vectors, program.Eval(in, failures))
		program.DrainMends(mended)
	}
	s.projected = column.Batch{Columns: append(vectors, in.Columns[tuple.Width(in):]...), Rows: in.Rows}
	return &s.projected
}
