package kafka

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"braid/connectors"
)

func TestBlockInDoubtNeedsItsReceipt(t *testing.T) {
	onBoth(t, 1, func(f *fixture) {
		cfg := f.sinkConfig()
		first := f.openSink(cfg)
		block := f.block(first, 0)
		f.deliver(first, block)
		cfg.Delivered, block.InDoubt = true, true
		f.deliver(f.openSink(cfg), block)

		f.must(ClearSink(f.Context(), cfg)) // as retention would
		last := f.openSink(cfg)
		if stuck, _ := errors.AsType[*connectors.StuckBlock](last.Deliver(f.Context(), block)); stuck == nil || !stuck.Withheld {
			f.Errorf("a block with no receipt gave %+v", stuck)
		}
		f.deliver(last, f.block(last, 1))
		f.wantBlocks(2)
	})
}

func TestBlockThatTheTopicRefusesLeavesNothing(t *testing.T) {
	f := onFake(t, 1)
	roomy := f.openSink(f.sinkConfig())
	var noise strings.Builder
	for range 200 {
		noise.WriteString(rand.Text())
	}
	block, _ := f.seal(roomy, named(0, "small", noise.String()))
	f.configure("max.message.bytes", "2000")
	s := f.openSink(f.sinkConfig())
	err := s.Deliver(t.Context(), block)
	for errors.Is(err, connectors.ErrRetryable) {
		err = s.Deliver(t.Context(), block)
	}
	if stuck, _ := errors.AsType[*connectors.StuckBlock](err); stuck == nil || stuck.MaybeWritten {
		t.Errorf("got %#v", err)
	}
	if rows, err := BlockRows(block.Data, block.Rows); err != nil || len(rows) != 2 || string(rows[0]) != `{"id":0,"name":"small"}` {
		t.Errorf("the block has the rows %q: %v", rows, err)
	}
	f.deliver(s, f.block(s, 0))
	f.wantBlocks(1)
}
