package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/connectors"
	"braid/parser"
	"braid/storage"
)

// impasse is a failure that a command can get a pipeline past. Each command names the block
// or table that it is for, so one that is given again, or left in a file, does nothing more.
type impasse struct {
	error
	// ways has a line for each command.
	ways []string
}

func (i *impasse) Error() string { return i.error.Error() + "\n" + strings.Join(i.ways, "\n") }

func (i *impasse) Unwrap() error { return i.error }

// withWaysOn adds the commands that would go on after a sink's failure, if there are any.
func (p *pipeline) withWaysOn(err error, block storage.Block) error {
	stop := &impasse{error: err}
	way := func(purpose string, verb parser.Verb, id string) {
		stop.ways = append(stop.ways, fmt.Sprintf("to %s: %s", purpose, p.command(verb, id)))
	}
	if lost, ok := errors.AsType[*connectors.LostTarget](err); ok {
		way("go on, if the table is as you want it or is to be created anew", parser.ForgetTable, lost.ID)
	} else if stuck, ok := errors.AsType[*connectors.StuckBlock](err); ok {
		rows := humanize.Comma(int64(block.Rows))
		if stuck.Withheld {
			way("send its "+rows+" rows all the same", parser.ResendBlock, block.Token)
		}
		if block.Letters {
			way("go on without these "+rows+" copies of dead letters", parser.RejectBlock, block.Token)
		} else {
			way("go on, with the block's "+rows+" rows set aside as a dead letter", parser.RejectBlock, block.Token)
		}
	}
	if stop.ways == nil || p.scratch {
		return err
	}
	return stop
}

func (p *pipeline) command(verb parser.Verb, id string) string {
	return fmt.Sprintf("%s '%s' FOR %s", verb, id, parser.QuoteName(p.plan.Name))
}

// settleBlocks follows the orders that concern whole blocks. It runs between the opening of
// the sinks and the first round, when nothing else writes to the state.
//
// A block moves from the outbox to the dead letters, or back, in one write, and keeps its
// token. So a crash finds it in one place, and the target can still tell it for a repeat.
func (p *pipeline) settleBlocks(ctx context.Context) error {
	if p.orders.reject == "" && p.orders.resend == "" && p.retrial == nil {
		return nil
	}
	for _, r := range p.results() {
		r.abort = ctx
	}
	letters := p.state.Letters()
	met, err := p.emptyOutbox(ctx, p.orders.reject)
	if err != nil {
		return err
	}
	err = letters.From(0, func(letter storage.DeadLetter) error {
		if letter.Retry != storage.RetryBlock {
			return nil
		}
		aside, err := letter.Block()
		if err != nil {
			return err
		}
		met[aside.Token] = aside.Token == p.orders.resend
		return p.retryBlock(ctx, letter, aside)
	})
	for _, token := range []string{p.orders.reject, p.orders.resend} {
		if err == nil && token != "" && !met[token] && p.shift == nil {
			p.report(true, "no block %q is waiting, so the command for it has done nothing", token)
		}
	}
	return err
}

// emptyOutbox delivers every block, but sets the one with a token aside if it is stuck. It
// returns the tokens that it met.
func (p *pipeline) emptyOutbox(ctx context.Context, token string) (met map[string]bool, err error) {
	met = map[string]bool{}
	for found := true; found && err == nil; {
		var outcome string
		found, err = p.state.DeliverNext(func(block storage.Block) error {
			met[block.Token] = true
			err := p.send(ctx, block)
			if stuck, ok := errors.AsType[*connectors.StuckBlock](err); ok && block.Token == token {
				outcome, err = p.setAside(block, stuck)
			} else if err == nil && (block.Token == token || block.Token == p.orders.resend) {
				p.report(false, "the target has taken block %s, with %s rows", block.Token, humanize.Comma(int64(block.Rows)))
			}
			return err
		})
		if err == nil && outcome != "" {
			p.report(true, "%s", outcome)
		}
	}
	return met, err
}

// setAside makes a dead letter of a block, for DeliverNext to commit.
func (p *pipeline) setAside(block storage.Block, stuck *connectors.StuckBlock) (outcome string, _ error) {
	rows := humanize.Comma(int64(block.Rows))
	if block.Letters {
		return rows + " dead letters are kept, but their copies are given up", storage.ErrSetAside
	}
	if limit := p.plan.Options.MaxDeadLetterBytes; limit > 0 && int64(len(block.Data)) > limit/2 {
		return "", fmt.Errorf("block %s takes %s, and would soon be dropped under max_dead_letters = '%s'; raise the option, and give the command again",
			block.Token, humanize.IBytes(uint64(len(block.Data))), humanize.IBytes(uint64(limit)))
	}
	to := p.result.to
	aside := storage.AsideBlock{Block: block, Shape: to.shape()}
	aside.MaybeWritten = block.MaybeWritten || stuck.MaybeWritten && !to.atLeastOnce
	outcome = fmt.Sprintf("block %s, with %s rows, is set aside", block.Token, rows)
	if aside.MaybeWritten {
		outcome += ", though the target may have some or all of them"
	}
	letter := storage.DeadLetter{
		Retry: storage.RetryBlock, Time: p.config.Now(), Source: targetName(to.Target),
		Reason: outcome + ": " + stuck.Error(), Values: aside.Encode(),
	}
	if p.copies != nil {
		if err := errors.Join(p.copyLetter(letter), p.copies.endEpoch()); err != nil {
			return "", err
		}
	}
	if err := p.state.AddDeadLetter(letter); err != nil {
		return "", err
	}
	return outcome, storage.ErrSetAside
}

// retryBlock sends a block that was set aside, if the orders cover it. RETRY alone never
// risks a row twice: by now the target may have forgotten the token.
func (p *pipeline) retryBlock(ctx context.Context, letter storage.DeadLetter, aside storage.AsideBlock) error {
	named := aside.Token == p.orders.resend
	switch {
	case !named && p.retrial == nil:
		return nil
	case aside.Shape != p.result.to.shape():
		p.report(true, "block %s stays set aside, since it is for %s; restore that SQL to send it", aside.Token, aside.Shape)
		return nil
	case aside.MaybeWritten && !named:
		p.report(true, "block %s stays set aside, since the target may have some of its rows, and drops those only while it remembers the token; to send it: %s",
			aside.Token, p.command(parser.ResendBlock, aside.Token))
		return nil
	}
	if err := p.state.Requeue(letter); err != nil {
		return err
	}
	before := p.state.Outbox().SetAsideRows
	_, err := p.emptyOutbox(ctx, aside.Token)
	if r := p.retrial; r != nil {
		if r.tried++; p.state.Outbox().SetAsideRows > before {
			r.left++
		}
	}
	return err
}

// report tells the operator, and the client that gave the orders, what came of them.
func (p *pipeline) report(warning bool, format string, args ...any) {
	p.monitor.notify(warning, format, args...)
	p.reports = append(p.reports, api.Notice{Pipeline: p.plan.Name, Warning: warning, Text: fmt.Sprintf(format, args...)})
}

// shape says which blocks a destination can take.
func (d destination) shape() string {
	var columns []string
	for _, c := range d.columns {
		columns = append(columns, c.Name+" "+c.Type.String())
	}
	return fmt.Sprintf("%s (%s)", targetName(d.Target), strings.Join(columns, ", "))
}
