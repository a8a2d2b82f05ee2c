package clickhouse

import (
	"context"

	"braid/connectors"
)

// Holdings says whose rows a table has.
type Holdings = connectors.Holdings

// RowsOf looks in a table, which may be missing, for the rows of a pipeline.
func RowsOf(ctx context.Context, cfg Config, pipeline string) (found Holdings, err error) {
	err = withSink(ctx, cfg, func(ctx context.Context, s *Sink) error {
		found, err = s.rowsOf(ctx, pipeline)
		return err
	})
	return found, err
}
