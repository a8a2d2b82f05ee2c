package exec

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// evicter is an operator that can give up its oldest state before its time.
type evicter interface {
	// evict removes a share of the state's bytes, and writes what those rows still owe.
	evict(share float64) error
}

// keepToMaxState fails or evicts where the state has passed the plan's limit.
func (d *Dataflow) keepToMaxState() (evicted bool, err error) {
	limit := d.plan.Options.MaxState
	if limit == 0 {
		return false, nil
	}
	var total, largest int64
	var largestID string
	for _, st := range d.stages {
		var stats StageStats
		for _, s := range st.shards {
			s.operator.report(&stats)
		}
		if total += stats.HeldBytes; stats.HeldBytes > largest {
			largest, largestID = stats.HeldBytes, st.plan.ID
		}
	}
	if total <= limit {
		return false, nil
	} else if !d.plan.Options.EvictState {
		return false, fmt.Errorf("its state has reached %s, of which %s holds %s, and max_state is %s; nothing is lost. "+
			"Raise max_state, shorten the window or ttl, or look for a partition that holds the watermark back; on_state_limit = 'evict' would drop the oldest rows instead",
			humanize.IBytes(uint64(total)), largestID, humanize.IBytes(uint64(largest)), humanize.IBytes(uint64(limit)))
	}
	// Going a little under spares the next rounds the work.
	share := 1 - 0.95*float64(limit)/float64(total)
	for _, st := range d.stages {
		err := ForEach(d.config.Workers, len(st.shards), func(_, i int) error {
			if operator, can := st.shards[i].operator.(evicter); can {
				return operator.evict(share)
			}
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// evictFrom has close called on the oldest rows of a log, and counts them.
func (s *shard) evictFrom(log *rowLog, share float64, closeRow func(held) error) error {
	rows, err := log.evict(share, closeRow)
	s.summary.Evicted += rows
	return err
}
