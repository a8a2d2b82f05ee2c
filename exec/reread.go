package exec

import "slices"

// rereading is what a partition of a table stores of being read again, after a change to
// the plan that its stored rows do not fit. The rows stay, and each is replaced when the
// record that made it comes again, so one whose record has left the topic is not lost.
type rereading struct {
	// Rereads is the source's count as of the last time that the partition was rewound.
	Rereads int
	// RereadTo is the offset that had been reached before, until it is reached again.
	RereadTo int64 `json:",omitempty"`
	// ReachedStamp is the highest record timestamp of the readings before. The topic may have
	// lost that record, and later ones must still outrank the rows that are stored.
	ReachedStamp int64 `json:",omitempty"`
	// PastIsStale is set while the past values are those of the reading before.
	PastIsStale bool `json:",omitempty"`
}

func (p *Partition) rewind(rereads int) {
	s := &p.summary
	s.rereading = rereading{
		Rereads: rereads, RereadTo: max(s.RereadTo, s.Next), ReachedStamp: max(s.ReachedStamp, s.HighestStamp),
		PastIsStale: p.source.plan.Format.Debezium,
	}
	s.HighestTime, s.HighestStamp, s.Deleted, s.GapAt = beforeAll, beforeAll, 0, 0
	p.rewound = true
}

// Rewound lists the partitions that are to be read from their start, whatever their positions.
func (d *Dataflow) Rewound(source int) (ids []int32) {
	for _, p := range d.sources[source].partitions {
		if p.rewound {
			ids = append(ids, p.id)
		}
	}
	return ids
}

func (s *source) isRereading() bool {
	return slices.ContainsFunc(s.partitions, func(p *Partition) bool { return p.summary.RereadTo > 0 })
}

// mayBeRereading is for a shard, which in a cluster gets a record some time after it was read.
func (d *Dataflow) mayBeRereading(source int) bool {
	return d.sources[source].isRereading() || d.worker != nil && d.config.History.RereadsOf(source) > 0
}

// watermarkFor gives what a record is late by. The partition's never falls, so one that is
// read again is judged as it was the first time, by the records before it.
func (p *Partition) watermarkFor(offset, now int64) int64 {
	if offset < p.summary.RereadTo {
		return shift(min(p.summary.HighestTime, p.clock(now)), -p.source.plan.Time.Disorder)
	}
	return p.summary.Watermark
}
