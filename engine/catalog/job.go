package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"braid/api"
	"braid/parser"
	"braid/planner/plan"
	"braid/storage"
)

// Job is a REBUILD or a REPAIR as it is stored. Jobs are kept beside the catalog and not in it,
// since braid run stores none, and a job has to clean up after its pipeline has been dropped.
type Job struct {
	ID, Kind, Pipeline string
	// Request tells one statement from another of the same kind, such as by its range. For is the
	// fingerprint of the pipeline's SQL, any change of which cancels the job.
	Request string `json:",omitempty"`
	For     string
	Began   time.Time
	// Revision rises with each change, which makes every step a compare-and-swap.
	Revision int

	// Step and Note are shown in the status. They and Data belong to the job's kind.
	Step string
	Note string          `json:",omitempty"`
	Data json.RawMessage `json:",omitempty"`
	// Counts is shown too, for a step that runs the plan with no companion.
	Counts JobCounts `json:",omitzero"`

	// Companion is a plan with a state of its own. While Running is set, it runs up to the ends that
	// its sources have, and starts again with each Round. With MoreToCome it leaves its windows open.
	Companion           *plan.Plan `json:",omitempty"`
	Running, MoreToCome bool       `json:",omitempty"`
	Round               int        `json:",omitempty"`

	// Former, if set, runs in place of the pipeline's SQL until the job ends. Replaced has the
	// definitions that it came from, which CANCEL brings back.
	Former   *plan.Plan `json:",omitempty"`
	Replaced []Object   `json:",omitempty"`
	// Hold stops the pipeline. Final says that the job can no longer be cancelled.
	Hold, Final bool `json:",omitempty"`

	// Failure says why the job waits for a RESUME.
	Failure string `json:",omitempty"`
	// Ended is api.Finished or api.Cancelled. What the job has left is removed from CleanAt on.
	Ended   api.State `json:",omitempty"`
	CleanAt time.Time `json:",omitzero"`
	Cleaned bool      `json:",omitempty"`
}

// Encode sets Data to a struct of plain data.
func (j *Job) Encode(data any) {
	encoded, err := json.Marshal(data)
	if err != nil {
		panic("catalog: a job's data is not plain: " + err.Error())
	}
	j.Data = encoded
}

// Decode reads Data.
func (j *Job) Decode(into any) error {
	return storage.DecodeJSON("the "+j.Kind+" of "+j.Pipeline, j.Data, into)
}

// CompanionName is what the job's own state is stored and logged under.
func (j *Job) CompanionName() string { return fmt.Sprintf("%s (%s %s)", j.Pipeline, j.Kind, j.ID) }

var companionSuffix = regexp.MustCompile(` \([a-z]+ [0-9a-f]{8}\)$`)

// IsCompanion reports whether a state's name is that of a job's.
func IsCompanion(name string) bool { return companionSuffix.MatchString(name) }

// End lets go of the pipeline, and stops the companion.
func (j *Job) End(how api.State) {
	j.Ended, j.Failure, j.Former, j.Replaced, j.Hold, j.Running = how, "", nil, nil, false, false
}

// Jobs are in the order in which they began. A pipeline has at most one that has not ended.
type Jobs []Job

// DecodeJobs reads stored jobs, which may be nil.
func DecodeJobs(encoded []byte) (jobs Jobs, _ error) {
	if encoded == nil {
		return nil, nil
	} else if err := storage.DecodeJSON("the list of rebuilds and repairs", encoded, &jobs); err != nil {
		return nil, err
	}
	for _, job := range jobs {
		for _, p := range []*plan.Plan{job.Companion, job.Former} {
			if p == nil {
				continue
			} else if err := p.Check(); err != nil {
				return nil, fmt.Errorf("%w: the %s of %s: %w", storage.ErrCorrupt, job.Kind, job.Pipeline, err)
			}
		}
	}
	return jobs, nil
}

// Latest gives a pipeline's last job, or nil.
func (js Jobs) Latest(pipeline string) *Job {
	for i := range slices.Backward(js) {
		if parser.SameName(js[i].Pipeline, pipeline) {
			return &js[i]
		}
	}
	return nil
}

// Active gives the job of a pipeline that has not ended, or nil.
func (js Jobs) Active(pipeline string) *Job {
	if job := js.Latest(pipeline); job != nil && job.Ended == "" {
		return job
	}
	return nil
}

// WithID gives a job, or nil.
func (js Jobs) WithID(id string) *Job {
	if at := slices.IndexFunc(js, func(j Job) bool { return j.ID == id }); at >= 0 {
		return &js[at]
	}
	return nil
}

// Replaced lists the definitions that the jobs may bring back, whose files must stay.
func (js Jobs) Replaced() (all []Object) {
	for _, job := range js {
		all = append(all, job.Replaced...)
	}
	return all
}

// Replaced lists the old definitions of a pipeline, and of what it reads, that the transaction
// changes or drops. Each comes after those that it uses.
func (tx *Tx) Replaced(pipeline string) (replaced []Object) {
	seen := map[*Object]bool{nil: true}
	var visit func(*Object)
	visit = func(o *Object) {
		if seen[o] {
			return
		}
		seen[o] = true
		for _, input := range parser.Inputs(o.Syntax) {
			visit(tx.Old.Find(parser.StreamKind, input.Text))
		}
		if now := tx.Find(o.Kind, o.Name); now == nil || now.SQL != o.SQL || now.Dir != o.Dir {
			replaced = append(replaced, *o)
		}
	}
	visit(tx.Old.Find(parser.PipelineKind, pipeline))
	return replaced
}

// Restore defines again what Replaced has listed.
func (tx *Tx) Restore(replaced []Object) error {
	for _, o := range replaced {
		if err := o.parse(); err != nil {
			return err
		}
		o.Syntax.Head().OrReplace = true
		if err := tx.Define(o.Syntax); err != nil {
			return err
		}
		tx.Find(o.Kind, o.Name).Owner = o.Owner
	}
	return nil
}

// parse gives a stored object a new syntax tree.
func (o *Object) parse() error {
	statements, err := parser.Parse(&parser.File{Name: string(o.Kind) + " " + o.Name, Text: o.SQL, Dir: o.Dir})
	if err != nil {
		return err
	}
	o.Syntax = nil
	if len(statements) == 1 {
		o.Syntax, _ = statements[0].(parser.Definition)
	}
	if o.Syntax == nil {
		return errors.New("it has no definition")
	}
	return nil
}

// IsInPlace reports whether the script has definitions, and changes none of them.
func (tx *Tx) IsInPlace() bool { return tx.defined && !tx.redefined }

// JobCounts are those of api.Job.
type JobCounts struct{ Read, Lag, Written int64 }
