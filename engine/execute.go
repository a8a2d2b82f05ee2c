package engine

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"braid/api"
	"braid/connectors"
	"braid/parser"
)

var _ api.Engine = (*Engine)(nil)

// maxStatements bounds how long one script can keep others waiting.
const maxStatements = 2000

// Execute implements api.Engine.
func (e *Engine) Execute(ctx context.Context, script api.Script, to api.Output) error {
	out := &output{ctx: ctx, to: to}
	err := e.execute(ctx, script, out)
	if out.err != nil && ctx.Err() == nil {
		return out.err
	}
	return clientError(ignoreCancel(ctx, err))
}

func (e *Engine) execute(ctx context.Context, script api.Script, out *output) (err error) {
	file := &parser.File{Name: cmp.Or(script.Name, "sql"), Text: script.SQL}
	if e.config.Files == nil {
		if file.Dir, err = filepath.Abs(script.Dir); err != nil {
			return err
		}
	}
	statements, err := parser.Parse(file)
	if err != nil {
		return err
	}
	if len(statements) > maxStatements {
		return statements[maxStatements].Position().Errorf("a script can have %d statements", maxStatements).Hintf("send the rest in another")
	}
	d, notices, err := e.change(ctx, statements, script.Preview)
	if err != nil {
		return err
	}
	for i := 0; i < len(d.changes) && !script.Preview; i++ {
		_ = out.send(func() error { return out.to.Change(d.changes[i]) }) // out keeps its first error
	}
	for _, notice := range notices {
		out.notice(notice)
	}
	for _, s := range d.started {
		s.awaitOrders(ctx, out.notice)
	}
	for _, r := range d.reads {
		if err := cmp.Or(ctx.Err(), out.err); err != nil {
			return err
		}
		if r.command != nil {
			err = e.show(ctx, r.catalog, r.command, out)
		} else {
			err = e.query(ctx, r.job, out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// change works out a script's draft, and applies it. Nothing goes to the client
// meanwhile, so a slow one cannot hold the turn.
func (e *Engine) change(ctx context.Context, statements []parser.Statement, preview bool) (d *draft, notices []api.Notice, err error) {
	applies := !preview && slices.ContainsFunc(statements, changesCatalog)
	if applies {
		release, err := e.takeTurn(ctx)
		if err != nil {
			return nil, nil, err
		}
		defer release()
		if err := e.catchUp(ctx); err != nil {
			return nil, nil, err
		}
	}
	d = e.newDraft(ctx, preview)
	defer d.inference.finish()
	for _, statement := range statements {
		if ctx.Err() != nil {
			return nil, nil, errNotApplied
		} else if err := d.add(statement); err != nil {
			return nil, nil, err
		}
	}
	err = d.finish()
	if notices = append(d.inference.finish(), d.notices...); err != nil || !applies {
		return d, notices, err
	}
	var mu sync.Mutex
	err = e.apply(ctx, d, func(notice api.Notice) {
		mu.Lock()
		defer mu.Unlock()
		notices = append(notices, notice)
	})
	if err != nil && ctx.Err() != nil {
		err = errNotApplied
	}
	return d, notices, err
}

// query runs a job for a client.
func (e *Engine) query(ctx context.Context, j *job, out *output) error {
	config := e.config
	config.Notify = out.notice
	connections := e.connections(j.catalog)
	connections.config, connections.stdout = &config, out
	if j.explain != nil {
		text, err := explain(ctx, j, connections)
		if err != nil {
			return placed(j.at, err)
		}
		return out.send(func() error { return out.to.Text(text) })
	}
	p := newPipeline(j.plan, &config, connections)
	// The result begins once the sources are open, so that a missing topic is a plain error.
	begun := false
	p.onRunning = func() error {
		begun = true
		return out.begin(resultColumns(j.plan))
	}
	if err := ignoreCancel(ctx, p.runOnScratch(ctx)); err != nil || !begun {
		return placed(j.at, err)
	}
	status := p.monitor.status()
	for _, warning := range status.Warnings {
		p.monitor.notify(true, "%s", warning)
	}
	if status.DeadLetters > lettersTold {
		p.monitor.notify(true, "rejected %d in all", status.DeadLetters)
	}
	return out.send(out.to.End)
}

// placed points a fault in what a statement names at that statement.
func placed(at parser.Pos, err error) error {
	if errors.Is(err, connectors.ErrMisconfigured) {
		return at.Errorf("%v", err)
	}
	return err
}

// Control implements api.Engine.
func (e *Engine) Control(ctx context.Context, name string, action api.Action) error {
	verb, known := map[api.Action]parser.Verb{api.Pause: parser.Pause, api.Resume: parser.Resume, api.Drop: parser.Drop}[action]
	if !known {
		return api.Errorf(api.Invalid, "unknown action %q", action)
	}
	command := &parser.Command{Verb: verb, Kind: parser.PipelineKind, Name: parser.Name{Text: name}}
	_, notices, err := e.change(ctx, []parser.Statement{command}, false)
	for _, notice := range notices {
		e.config.Notify(notice)
	}
	if unknown, ok := errors.AsType[*parser.Error](err); ok {
		return &api.Error{Kind: api.NotFound, Message: unknown.Problem, Hint: unknown.Hint}
	}
	return clientError(err)
}

// clientError gives an error the kind and place that a client acts on.
func clientError(err error) error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known
	}
	if fault, ok := errors.AsType[*parser.Error](err); ok && fault.Pos.File != nil {
		line, column := fault.Pos.LineColumn()
		return &api.Error{
			Kind: api.Invalid, Message: fault.Problem, Hint: fault.Hint,
			File: fault.Pos.File.Name, Line: line, Column: column, Excerpt: fault.Excerpt(),
		}
	}
	kind := api.Failure
	if IsUsageError(err) {
		kind = api.Invalid
	} else if errors.Is(err, connectors.ErrRetryable) || errors.Is(err, context.DeadlineExceeded) {
		kind = api.Unavailable
	}
	return &api.Error{Kind: kind, Message: err.Error()}
}

// output calls a client's Output from one goroutine at a time, and no more after it
// has failed.
type output struct {
	ctx context.Context
	to  api.Output
	mu  sync.Mutex
	err error
}

func (o *output) send(call func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		o.err = call()
	}
	return o.err
}

func (o *output) begin(columns []api.Column) error {
	return o.send(func() error { return o.to.Begin(columns) })
}

// Write takes a block of rows. A client that has stopped the query wants no more.
func (o *output) Write(lines []byte) (int, error) {
	if err := o.ctx.Err(); err != nil {
		return 0, context.Canceled
	}
	return len(lines), o.send(func() error { return o.to.Rows(lines) })
}

func (o *output) notice(notice api.Notice) {
	_ = o.send(func() error { return o.to.Notice(notice) }) // the next rows meet the error
}
