package exec

import "sync/atomic"

// Sources give an epoch only so much, but a stage can give the next any number of rows: one
// change that fans out through a join, or all that a jump of the watermark releases. No epoch can
// end in the middle of that. So a shard that such rows have swollen does by itself what a commit
// would have it do, and writes ahead of that commit (see storage/undo.go).
//
// A changing operator then flushes several times in the epoch, as it would behind a cluster's shuffle.

// headroom bounds by how much the shards that stages feed grow between two rounds.
type headroom struct {
	// limit is for all of them together, and fairSize is an equal part of the dataflow's memory.
	limit, fairSize int
	shards          int
	grown           atomic.Int64
	// isSpent is set once a shard has had to make room.
	isSpent atomic.Bool
}

// growth is a shard's part of headroom.grown.
type growth struct {
	// from is its size at the last round, or after it last made room.
	from, bytes int
}

// renew goes between rounds. allowed is what the state may take.
func (h *headroom) renew(d *Dataflow, allowed int) {
	h.shards = max(1, len(d.stages)*d.shardCount())
	h.limit, h.fairSize = max(allowed/3, d.config.Memory.budget.LeastHeadroom), allowed/2/h.shards
	h.grown.Store(0)
	h.isSpent.Store(false)
	for _, st := range d.stages {
		for i := 0; st.isFedByStage && i < len(st.shards); i++ {
			st.shards[i].growth = growth{from: st.shards[i].operator.Size()}
		}
	}
}

// keepWithinHeadroom follows a push, and has the shard make room if it is among those to blame.
func (s *shard) keepWithinHeadroom() error {
	h, g := &s.dataflow.memory.headroom, &s.growth
	if h.isSpent.Load() {
		s.env.Store.CloseReader() // or each shard would pin memtables of its own
	}
	before := g.bytes
	g.bytes = max(0, s.operator.Size()-g.from)
	if g.bytes == before || h.grown.Add(int64(g.bytes-before)) <= int64(h.limit) || g.bytes < h.limit/h.shards/2 {
		return nil
	}
	h.isSpent.Store(true)
	if err := s.writeAhead(); err != nil {
		return err
	}
	s.operator.Shrink(max(g.from, h.fairSize))
	h.grown.Add(int64(-g.bytes))
	*g = growth{from: s.operator.Size()}
	return nil
}

func (s *shard) writeAhead() error {
	if s.env.Stage.Operator.Changing() {
		s.dataflow.raiseVersions()
		if err := s.flush(false); err != nil {
			return err
		}
	}
	if err := s.operator.Save(); err != nil {
		return err
	}
	return s.env.Store.WriteAhead()
}
