package exec

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"
)

// evicter is an operator that can give up its oldest state before its time.
type evicter interface {
	// evict removes a share of the state's bytes, and writes what those rows still owe.
	evict(share float64) error
}

// evictionStep is the most by which one Advance makes the state smaller than the last left
// it. What is evicted takes memory until the next commit, so a limit that has been lowered
// is reached in steps.
const evictionStep = 32 << 20

// keepToMaxState fails or evicts where the state has passed the plan's limit.
func (d *Dataflow) keepToMaxState() (evicted bool, err error) {
	limit := d.plan.Options.MaxState
	if limit == 0 || d.worker != nil && d.worker.Draining {
		return false, nil
	}
	total, largest, largestID := d.measureState()
	if total <= limit {
		d.stateBytes = total
		return false, nil
	} else if !d.plan.Options.EvictState {
		remedy := "Raise max_state, shorten the window or ttl, or look for a partition that holds the watermark back; on_state_limit = 'evict' would drop the oldest rows instead"
		if d.plan.Changing {
			remedy = "Raise max_state: a changing result must keep every row of its tables"
		}
		return false, fmt.Errorf("its state has reached %s, of which %s holds %s, and max_state is %s; nothing is lost. %s",
			humanize.IBytes(uint64(total)), largestID, humanize.IBytes(uint64(largest)), humanize.IBytes(uint64(limit)), remedy)
	}
	// Going a little under spares the next rounds the work.
	keep := max(limit-min(limit/20, evictionStep), cmp.Or(d.stateBytes, total)-evictionStep)
	share := 1 - float64(keep)/float64(total)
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
	d.stateBytes, _, _ = d.measureState()
	return true, nil
}

// measureState gives the size of all the state, and of the stage that has the most. A
// cluster's worker takes the other shards to be like its own.
func (d *Dataflow) measureState() (total, largest int64, largestID string) {
	for _, st := range d.stages {
		var stats StageStats
		for _, s := range st.shards {
			s.operator.report(&stats)
		}
		stats.HeldBytes = stats.HeldBytes * int64(d.plan.Options.Shards) / int64(len(st.shards))
		if total += stats.HeldBytes; stats.HeldBytes > largest {
			largest, largestID = stats.HeldBytes, st.plan.ID
		}
	}
	return total, largest, largestID
}

// quota turns shares into bytes to evict. Rows go whole, so what one eviction takes beyond
// its share is spared by the next. Otherwise a small input would lose a row to each.
type quota struct{ ahead float64 }

// keep gives how many of some bytes are to stay.
func (q *quota) keep(bytes int64, share float64) float64 {
	return float64(bytes)*(1-share) + q.ahead
}

// settle takes what keep gave, and the bytes that stayed.
func (q *quota) settle(keep float64, bytes int64) { q.ahead = max(0, keep-float64(bytes)) }

// evictFrom has close called on the oldest rows of a log, and counts them.
func (s *shard) evictFrom(log *rowLog, share float64, closeRow func(held) error) error {
	rows, err := log.evict(share, closeRow)
	s.summary.Evicted += rows
	return err
}
