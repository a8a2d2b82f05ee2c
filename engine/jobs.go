package engine

import (
	"context"
	"slices"
	"strings"

	"braid/api"
	"braid/engine/catalog"
	"braid/engine/rebuild"
	"braid/engine/reconcile"
	"braid/engine/repair"
	"braid/parser"
)

// jobKinds are by reconcile.JobKindOf.
func (c *Config) jobKinds() map[string]reconcile.JobKind {
	return map[string]reconcile.JobKind{"rebuild": rebuild.Kind{}, "repair": repair.Kind{RunScratch: runQuery}}
}

func isJobCommand(c *parser.Command) bool { return slices.Contains(reconcile.JobVerbs, c.Verb) }

// rebuildCommand is the statement that --rebuild stands for.
func rebuildCommand(pipeline string) *parser.Command {
	return &parser.Command{Verb: parser.Rebuild, Kind: parser.PipelineKind, Name: parser.Name{Text: pipeline}}
}

// request adds a REBUILD, a REPAIR or a CANCEL to a script.
func (s *script) request(c *parser.Command) error {
	o, err := s.tx.LookUp(c.Kind, c.Name)
	if err != nil {
		return err
	}
	name, result := o.Name, "started"
	kind, cancels := reconcile.JobKindOf(c.Verb)
	if job := s.engine.reconciler.Jobs().Active(name); cancels && (job == nil || job.Kind != kind) {
		result = "absent"
	} else if cancels {
		result = "cancelled"
		if err := s.tx.Restore(job.Replaced); err != nil {
			return err
		}
	}
	s.requests = append(s.requests, reconcile.JobRequest{Command: c})
	s.tx.Changes = append(s.tx.Changes, api.Change{Kind: kind, Name: name, Result: result})
	return nil
}

// finishRequests follows the last statement. Like a RESET, a job goes with the change that its
// script once made, and sending that script again must not do it all again.
func (s *script) finishRequests() {
	s.requests = slices.DeleteFunc(s.requests, func(r reconcile.JobRequest) bool {
		kind, cancels := reconcile.JobKindOf(r.Command.Verb)
		if cancels || !s.tx.IsInPlace() {
			return false
		}
		name := r.Command.Name.Text
		s.tx.Changes[slices.IndexFunc(s.tx.Changes, func(c api.Change) bool { return c.Kind == kind && c.Result == "started" })].Result = "unchanged"
		s.tx.Notices = append(s.tx.Notices, api.Notice{
			Pipeline: name, Text: "no " + kind + " is begun, since this script's definitions are already in place; for that, send the statement by itself",
		})
		return true
	})
	for i, r := range s.requests {
		s.requests[i].Replaced = s.tx.Replaced(r.Command.Name.Text)
	}
}

// explainJob says what a REBUILD or a REPAIR would do.
func (e *Engine) explainJob(ctx context.Context, in *catalog.Catalog, c *parser.Command, out *output) error {
	unlock, err := e.lockLatest(ctx)
	if err != nil {
		return err
	}
	notes, err := e.reconciler.ExplainJob(ctx, in, c)
	unlock()
	if err != nil {
		return err
	}
	return out.send(func() error { return out.to.Text(strings.Join(notes, "\n")) })
}

// statusOf is a pipeline's status with that of its last job.
func (e *Engine) statusOf(i *reconcile.Instance) api.Pipeline {
	return e.reconciler.WithJob(i.Status())
}
