package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"braid/connectors"
)

// A state can be lost, restored or copied. Its group's marks show that: at the start by
// being further on than the state, and afterwards by being another run's.

// isAhead reports whether a commit shows more to have been written than the state knows
// of, which is at an offset in that partition.
func (cfg Config) isAhead(group *commit, offset int64) bool {
	switch {
	case group == nil || group.mark == nil:
		return false
	case group.mark.state != cfg.StateID:
		return group.offset > offset
	}
	// Two copies count their epochs apart, so a lower one may still have read further.
	return group.mark.epoch > cfg.Epoch || group.offset > offset && len(cfg.Resume) > 0 && !cfg.MayReread
}

// readAgain lists the offsets that the group has passed and Resume has not, if it is ahead.
func (cfg Config) readAgain(group map[int32]*commit) (ranges string, ahead bool) {
	var parts []string
	for _, id := range slices.Sorted(maps.Keys(group)) {
		from, to := cfg.Resume[id].Offset, group[id].offset
		if !cfg.isAhead(group[id], from) {
			continue
		}
		if ahead = true; to > from {
			parts = append(parts, fmt.Sprintf("partition %d offsets %d to %d", id, from, to-1))
		}
	}
	return strings.Join(parts, ", "), ahead
}

// Standing is how a stored state compares with its group.
type Standing struct {
	// Marked is set if the group has any offset that braid committed.
	Marked bool
	// Behind is set if Open would refuse the state as an older copy. ReadAgain lists the
	// offsets in between, of which there may be none: time alone releases rows too.
	Behind    bool
	ReadAgain string
}

// Compare looks at the group that Open would, and changes nothing.
func Compare(ctx context.Context, cfg Config) (standing Standing, err error) {
	c, err := connect(ctx, cfg.Brokers, cfg.Security)
	if err != nil {
		return standing, err
	}
	defer c.client.Close()
	group, err := c.committed(ctx, cfg.Group, cfg.Topic)
	if err != nil {
		return standing, c.classify(err, "read group %q", cfg.Group)
	}
	for _, commit := range group {
		standing.Marked = standing.Marked || commit.mark != nil
	}
	standing.ReadAgain, standing.Behind = cfg.readAgain(group)
	return standing, nil
}

// checkAlone fails if another run has committed to the group. It reports whether a commit
// of the run before this one has come late, and is to be written over. The caller holds
// the mirror's lock.
func (s *Source) checkAlone(ctx context.Context, positions map[int32]connectors.Position) (stale bool, err error) {
	if s.cfg.Run == "" {
		return false, nil
	}
	group, err := s.cluster.committed(ctx, s.cfg.Group, s.cfg.Topic)
	if err != nil {
		return false, s.cluster.classify(err, "read group %q", s.cfg.Group)
	}
	for _, id := range slices.Sorted(maps.Keys(positions)) {
		now, first := group[id], s.mirror.first[id]
		if now == nil || now.mark == nil || now.mark.run == s.cfg.Run {
			continue
		}
		hadMark := first != nil && first.mark != nil
		isPast := now.mark.state == s.cfg.StateID && now.mark.epoch <= s.cfg.Epoch
		// Once this run has made its mark, an unknown run's is a copy that has started since.
		if hadMark && *now.mark == *first.mark || isPast && (s.mirror.at.IsZero() || hadMark && now.mark.run == first.mark.run) {
			stale = true
			continue
		}
		return false, fmt.Errorf("%w: it has committed topic %q partition %d to group %q (%s). This one stops, and rows that both have written are there twice. "+
			"Keep one of them, or give each pipeline its own group option", connectors.ErrRival, s.cfg.Topic, id, s.cfg.Group, now.mark)
	}
	return stale, nil
}
