package stdout

import (
	"context"

	"braid/column"
	"braid/connectors"
)

// Discard returns a sink that counts rows and seals them into empty blocks.
func Discard() connectors.Sink { return discard{} }

type discard struct{}

func (discard) NewEncoder() connectors.Encoder { return new(counter) }

func (discard) Deliver(context.Context, connectors.Block) error { return nil }

func (discard) Close() error { return nil }

type counter struct{ rows int }

func (c *counter) Append(_ *column.Batch, from, to int, _ func(int, error)) { c.rows += to - from }

func (c *counter) Rows() int { return c.rows }

func (c *counter) Size() int { return 0 }

func (c *counter) Seal(dst []byte) ([]byte, error) {
	c.rows = 0
	return dst, nil
}
