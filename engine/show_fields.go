package engine

import (
	"context"
	"errors"
	"fmt"

	"braid/api"
	"braid/connectors"
	"braid/engine/catalog"
)

func (e *Engine) listFields(ctx context.Context, c *catalog.Catalog, name string) (*listing, error) {
	connections := e.connect(c.Names)
	topic, err := connections.TopicNamed(name)
	if err != nil {
		return nil, &api.Error{Kind: api.Invalid, Message: fmt.Sprintf("%q reads no topic", name), Hint: "DESCRIBE gives its columns"}
	}
	format, fields, err := connections.SampleFields(ctx, *topic)
	if err != nil {
		err = fmt.Errorf("cannot infer the fields of %q: %w", name, err)
		if ctx.Err() == nil && !errors.Is(err, connectors.ErrRetryable) && !errors.Is(err, context.DeadlineExceeded) {
			err = api.Errorf(api.Invalid, "%v", err)
		}
		return nil, err
	}
	l := newListing("column", "type", "path", "depth INT", "present DOUBLE", "examples ARRAY<STRING>", "format")
	for _, f := range fields {
		l.add(f.Name, f.Type.String(), f.Path, f.Depth, f.Present, f.Examples, format)
	}
	return l, nil
}
