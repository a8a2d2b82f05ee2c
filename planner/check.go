package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"braid/column"
)

// Check refuses a plan that the planner cannot have made, as far as it takes to explain,
// compare and run it safely. It is for plans that were stored: all other code trusts a
// plan's positions and types.
func (p *Plan) Check() error {
	if p == nil || len(p.Sources) == 0 || len(p.Sources) > maxInputs {
		return errors.New("its sources are missing")
	}
	for i := range p.Sources {
		if err := p.Sources[i].check(); err != nil {
			return fmt.Errorf("source %d: %w", i+1, err)
		}
	}
	c := planChecker{Plan: p, read: map[flowStart]bool{}, counts: map[string]int{}}
	for i := range p.Stages {
		if err := c.stage(i); err != nil {
			return fmt.Errorf("stage %d: %w", i+1, err)
		}
	}
	if err := c.flow(&p.Output, len(p.Stages)); err != nil {
		return fmt.Errorf("its output: %w", err)
	} else if len(c.read) != len(p.Sources)+len(p.Stages) {
		return errors.New("nothing reads one of its sources or stages")
	}
	return cmp.Or(p.checkChanges(), p.checkTargets(), p.checkOptions())
}

// unless gives an error if something that should hold does not.
func unless(holds bool, problem string) error {
	if holds {
		return nil
	}
	return errors.New(problem)
}

func within(places []int, count int) bool {
	return !slices.ContainsFunc(places, func(i int) bool { return i < 0 || i >= count })
}

func haveValidTypes(fields []column.Field) bool {
	return !slices.ContainsFunc(fields, func(f column.Field) bool { return !f.Type.IsValid() })
}

// endsIn reports whether the last of some fields have the types of others.
func endsIn(fields []column.Field, last ...column.Field) bool {
	return len(fields) >= len(last) && slices.Equal(column.Types(fields[len(fields)-len(last):]), column.Types(last))
}

func (s *Source) check() error {
	if s.Kafka != nil && s.File != nil || (s.Kafka == nil && s.File == nil) != s.DeadLetters {
		return errors.New("it does not read exactly one thing")
	} else if !haveValidTypes(s.Fields) || !haveValidTypes(s.Format.Columns) {
		return errors.New("a column has no type that braid knows")
	} else if err := s.checkDerived(); err != nil {
		return err
	}
	switch t := s.Time; {
	case !slices.Contains([]TimeKind{Untimed, ColumnTime, RecordTime, ProcessingTime}, t.Kind), min(t.Disorder, t.IdleTimeout) < 0,
		t.Kind == ColumnTime && (!within([]int{t.Column}, len(s.Fields)) || s.Fields[t.Column].Type.Kind != column.Timestamp):
		return errors.New("its rows cannot be timed")
	case s.Table == nil:
		return nil
	case len(s.Table.Key) == 0 || !within(s.Table.Key, len(s.Fields)):
		return errors.New("its primary key is not among its columns")
	}
	return checkCondition(s.Table.DeleteWhen, column.Types(s.Fields))
}

func (s *Source) checkDerived() error {
	// Until it is filled, a column has a type that no expression has.
	filled, unfilled := column.Types(s.Fields), column.Type{Kind: column.Array}
	for _, d := range s.Derived {
		if !within([]int{d.Field}, len(filled)) || filled[d.Field] == unfilled {
			return errors.New("it derives a column twice, or one that it lacks")
		}
		filled[d.Field] = unfilled
	}
	for _, d := range s.Derived {
		t := s.Fields[d.Field].Type
		if d.Value == nil {
			if !slices.Contains(metadataFields, column.Field{Name: string(d.Metadata), Type: t}) {
				return errors.New("a column is no metadata that braid knows")
			}
		} else if err := cmp.Or(d.Value.check(filled), unless(d.Value.Type == t, "a computed column has another type than its value")); err != nil {
			return err
		}
		filled[d.Field] = t
	}
	return nil
}

type planChecker struct {
	*Plan
	// read has the sources and stages that some flow starts at.
	read map[flowStart]bool
	// counts numbers the stages of each kind.
	counts map[string]int
}

type flowStart struct {
	index   int
	isStage bool
}

// flow checks one that may read the stages before a given one.
func (c *planChecker) flow(f *Flow, before int) (err error) {
	var types []column.Type
	switch start := (flowStart{f.From, f.FromStage}); {
	case f.FromStage && within([]int{f.From}, before) && !c.read[start]:
		types = column.Types(c.Stages[f.From].Columns())
	case !f.FromStage && within([]int{f.From}, len(c.Sources)):
		if types = column.Types(c.Sources[f.From].Fields); c.Sources[f.From].Table != nil {
			types = append(types, deleteFlag.Type)
		}
	default:
		return errors.New("its rows come from nowhere")
	}
	c.read[flowStart{f.From, f.FromStage}] = true
	for _, step := range f.Steps {
		if types, err = step.check(types); err != nil {
			return err
		}
	}
	return unless(slices.Equal(types, column.Types(f.Columns)), "its columns are not those that its steps give")
}

func (s Step) check(in []column.Type) (out []column.Type, _ error) {
	switch {
	case s.Filter != nil && s.Unnest != nil, (s.Filter != nil || s.Unnest != nil) && s.Project != nil:
		return nil, errors.New("a step does two things")
	case s.Filter != nil:
		return in, checkCondition(s.Filter, in)
	case s.Unnest != nil:
		if err := cmp.Or(s.Unnest.check(in), unless(s.Unnest.Type.Kind == column.Array, "UNNEST has no ARRAY")); err != nil {
			return nil, err
		}
		return append(in, s.Unnest.Type.Element()), nil
	}
	for _, e := range s.Project {
		if err := e.check(in); err != nil {
			return nil, err
		}
		out = append(out, e.Type)
	}
	return out, nil
}

func (c *planChecker) stage(index int) error {
	s := &c.Stages[index]
	kind, inputs := "deduplicate", 1
	switch {
	case s.Join != nil && s.Deduplicate == nil && !s.Changes:
		kind, inputs = "join", 2
	case s.Join == nil && s.Deduplicate == nil && s.Changes:
		kind = "changes"
	case s.Join != nil || s.Changes || s.Deduplicate == nil || s.Deduplicate.Within < 0:
		return errors.New("it is not one join, deduplication or table")
	}
	if c.counts[kind]++; s.ID != fmt.Sprint(kind, " ", c.counts[kind]) || len(s.Inputs) != inputs {
		return errors.New("its name or its inputs are those of another kind")
	}
	for i := range s.Inputs {
		in := &s.Inputs[i]
		if err := c.flow(&in.Flow, index); err != nil {
			return err
		}
		switch {
		case (s.Changes || s.is(DestinationJoin)) && !endsIn(in.Flow.Columns, deleteFlag), s.is(TableJoin) && !endsIn(in.Flow.Columns, rowField, deleteFlag):
			return errors.New("its input has no changes")
		case len(in.Key) == 0 || !within(in.Key, len(s.Values(i))):
			return errors.New("its key is not among its columns")
		}
	}
	if s.Join == nil {
		return nil
	}
	return c.join(s)
}

func (c *planChecker) join(s *Stage) error {
	j, left, right := s.Join, &s.Inputs[0], &s.Inputs[1]
	var fits bool
	switch j.Form {
	case WindowJoin, TableJoin, DestinationJoin:
		fits = true
	case TumblingJoin:
		fits = j.Ahead > 0
	case LatestJoin:
		fits = !j.KeepRight
	case VersionedJoin, CurrentJoin:
		fits = !j.KeepRight && !right.Flow.FromStage && c.Sources[right.Flow.From].Table != nil &&
			within([]int{j.Deleted}, len(right.Flow.Columns)) && right.Flow.Columns[j.Deleted].Type == deleteFlag.Type
	}
	keyTypes := func(in *Input) []column.Type { return column.Types(pick(in.Flow.Columns, in.Key)) }
	return cmp.Or(
		unless(fits && min(j.Back, j.Ahead, j.TTL) >= 0, "it is no form of join that braid knows"),
		unless(j.Form == DestinationJoin || slices.Equal(keyTypes(left), keyTypes(right)), "the keys of its sides differ"),
		checkCondition(j.Condition, column.Types(s.Columns())))
}

// checkChanges keeps changes, the records of state = 'destination' and plain rows apart.
func (p *Plan) checkChanges() error {
	inDestination := p.Target.Sides != nil
	fits := p.OverTables() == (p.Changing || inDestination)
	for i := range p.Stages {
		s := &p.Stages[i]
		fits = fits && (s.Changes || s.is(TableJoin)) == p.Changing && s.is(DestinationJoin) == inDestination
	}
	if p.Changing {
		fits = fits && p.Output.FromStage && endsIn(p.Output.Columns, ChangeFields...)
	} else if inDestination {
		fits = fits && len(p.Stages) == 1 && endsIn(p.Output.Columns, sideFields...)
	}
	return unless(fits, "it mixes changes with other rows")
}

func (p *Plan) checkTargets() error {
	fits := func(t *Target, columns int) bool {
		return slices.Contains([]TargetKind{Stdout, Discard, ClickHouse, Kafka}, t.Kind) && within(t.Key, columns)
	}
	if copies := p.Options.DeadLetters; !fits(&p.Target, len(p.Output.Columns)) || copies != nil && (!fits(copies, len(DeadLetterFields)) || copies.Sides != nil) {
		return errors.New("it has no target that braid knows")
	} else if p.Target.Sides == nil {
		return nil
	}
	return p.Target.Sides.Joined.Check()
}

func (p *Plan) checkOptions() error {
	o := p.Options
	return unless(1 <= o.Shards && o.Shards <= maxShards && 1 <= o.BatchRows && o.BatchRows <= maxBatchRows && o.FlushInterval >= 0 &&
		min(o.MaxState, o.MaxDeadLetterBytes) >= 0 && o.MaxErrorRate >= 0 && (p.Limit == nil || *p.Limit >= 0), "an option is out of its range")
}

// Check refuses a history that does not lead to a plan, which has been checked.
func (h History) Check(p *Plan) error {
	fits := len(h.Inputs) <= len(p.Stages) && layoutsFit(h.Output, len(p.Output.Columns))
	for i := 0; fits && i < len(h.Inputs); i++ {
		for side, layouts := range h.Inputs[i] {
			inputs := p.Stages[i].Inputs
			fits = fits && (len(layouts) == 0 || side < len(inputs) && layoutsFit(layouts, len(inputs[side].Values())))
		}
	}
	return unless(fits, "the layouts of its earlier rows do not fit it")
}

func layoutsFit(layouts []Layout, values int) bool {
	for _, layout := range layouts {
		kept := slices.DeleteFunc(slices.Sorted(slices.Values(layout)), func(place int) bool { return place == Dropped })
		if !within(kept, values) || len(slices.Compact(kept)) < len(kept) {
			return false
		}
	}
	return true
}
