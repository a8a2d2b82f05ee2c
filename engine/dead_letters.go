package engine

import (
	"context"
	"slices"

	"braid/api"
	"braid/engine/letters"
	"braid/parser"
)

// maxDeadLetters bounds a reply about dead letters.
const maxDeadLetters = 1000

// DeadLetters implements api.Engine.
func (e *Engine) DeadLetters(ctx context.Context, name string, query api.LetterQuery) (api.DeadLetterList, error) {
	return readLetters(ctx, e, name, func(all []letters.Stored) (api.DeadLetterList, error) {
		if query.Limit < 0 || query.Limit > maxDeadLetters {
			return api.DeadLetterList{}, api.Errorf(api.Invalid, "at most %d dead letters can be listed at once", maxDeadLetters)
		}
		return letters.Page(ctx, all, query)
	})
}

// DeadLetterGroups implements api.Engine.
func (e *Engine) DeadLetterGroups(ctx context.Context, name string) (api.LetterGroups, error) {
	return readLetters(ctx, e, name, func(all []letters.Stored) (api.LetterGroups, error) { return letters.Groups(ctx, all) })
}

// readLetters lends read a pipeline's letters.
func readLetters[T any](ctx context.Context, e *Engine, name string, read func([]letters.Stored) (T, error)) (none T, _ error) {
	if _, err := e.stored(name); err != nil {
		return none, err
	}
	e.reading.RLock()
	defer e.reading.RUnlock()
	all, err := e.placement.Letters(ctx, name)
	if err != nil {
		return none, clientError(err)
	}
	result, err := read(all)
	return result, clientError(err)
}

func (e *Engine) listLetterGroups(ctx context.Context, command *parser.Command) (*listing, error) {
	found, err := e.DeadLetterGroups(ctx, command.Name.Text)
	l := newListing("reason", "letters BIGINT", "newest TIMESTAMP")
	for i, group := range found.Groups {
		if command.Limit != nil && int64(i) == command.Limit.Rows {
			return l, err
		}
		l.add(group.Reason, group.Count, group.Newest)
	}
	if found.Ungrouped > 0 {
		l.add(nil, found.Ungrouped, nil)
	}
	return l, err
}

func (e *Engine) listDeadLetters(ctx context.Context, command *parser.Command) (*listing, error) {
	if command.ByReason {
		return e.listLetterGroups(ctx, command)
	}
	limit := int64(100)
	if command.Limit != nil {
		limit = command.Limit.Rows
	}
	page, err := e.DeadLetters(ctx, command.Name.Text, api.LetterQuery{Limit: int(limit)})
	hasTopics := slices.ContainsFunc(page.DeadLetters, func(l api.DeadLetter) bool { return l.Topic != "" })
	l := newListing(insertIf(hasTopics, 2, "topic", "time TIMESTAMP", "source", "partition INT", "offset BIGINT", "reason", "record")...)
	for _, letter := range page.DeadLetters {
		record := letter.Record + string(letter.RecordBase64)
		if record == "" {
			record = letter.Row
		}
		l.add(insertIf[any](hasTopics, 2, letter.Topic, letter.Time, letter.Source, letter.Partition, letter.Offset, letter.Reason, record)...)
	}
	return l, err
}
