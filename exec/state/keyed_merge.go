package state

import (
	"errors"
	"slices"

	"braid/storage"
)

const (
	// mergeFanIn is how many runs of one size become one. A record is written again each time, and a
	// read may have to look in each run.
	mergeFanIn = 4
	// After a spill, each merge goes on by mergePace times its bytes, or by leastMergeBytes. So no
	// epoch waits for the whole of a large one.
	mergePace       = 8
	leastMergeBytes = 256 << 10
)

// runMerge makes one run of some that are next to each other in age. Those are read until it is
// done, and after a crash it begins again.
type runMerge struct {
	inputs []*spilledRun
	output *runWriter
	// next is the key at which it goes on.
	next []byte
}

// mergeSome follows a spill of so many bytes. It leaves out the keys before floor.
func (s *spilledRuns) mergeSome(spilled int, floor []byte, limit int) error {
	if inputs := s.dueRuns(); len(inputs) > 1 {
		for _, r := range inputs {
			r.merging = true
		}
		sum := sumOf(inputs)
		output := s.newWriter(sum.Records, sum.Groups, len(inputs) == len(s.all), limit)
		s.merges = append(s.merges, &runMerge{inputs: slices.Clone(inputs), output: output})
	}
	return s.advanceMerges(spilled, floor)
}

func (s *spilledRuns) advanceMerges(spilled int, floor []byte) error {
	for i, m := range slices.Backward(s.merges) {
		done, err := s.advance(m, max(mergePace*spilled, leastMergeBytes), floor)
		if done {
			s.merges, err = slices.Delete(s.merges, i, i+1), s.finish(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dueRuns gives the newest runs, as far as the last that is small beside their sum. It gives all
// once half of what they have is stale, which bounds the space on disk.
func (s *spilledRuns) dueRuns() (due []*spilledRun) {
	if sum := sumOf(s.all); len(s.merges) == 0 && 2*sum.Stale >= sum.Records {
		return s.all
	}
	var records int64
	for i := 0; i < len(s.all) && !s.all[i].merging; i++ {
		records += s.all[i].Records
		if records >= mergeFanIn*s.all[i].Records {
			due = s.all[:i+1]
		}
	}
	return due
}

func sumOf(runs []*spilledRun) (sum storage.RunCounts) {
	for _, r := range runs {
		sum.Records, sum.Groups, sum.Stale = sum.Records+r.Records, sum.Groups+r.Groups, sum.Stale+r.Stale
	}
	return sum
}

// advance copies about so many bytes.
func (s *spilledRuns) advance(m *runMerge, size int, floor []byte) (done bool, err error) {
	from := m.next
	if slices.Compare(from, floor) < 0 {
		from = floor
	}
	err = s.scan(m.inputs, nil, from, func(c *runCursor) error {
		if size <= 0 {
			m.next = slices.Clone(c.key)
			return storage.ErrStopScan
		}
		size -= len(c.record)
		m.output.add(c.record, c.value)
		return nil
	})
	stopped := errors.Is(err, storage.ErrStopScan)
	if stopped {
		err = nil
	}
	err = errors.Join(err, m.output.run.Flush(!stopped))
	return !stopped && err == nil, err
}

// finish puts a merge's output in the place of its inputs.
func (s *spilledRuns) finish(m *runMerge) error {
	if err := s.closeCursors(); err != nil {
		return err
	}
	first, r := slices.Index(s.all, m.inputs[0]), m.output.run
	s.all = slices.Delete(s.all, first, first+len(m.inputs))
	if sum := sumOf(m.inputs); !m.output.isOldest {
		r.Stale = max(r.Stale, sum.Stale-(sum.Records-r.Records))
	}
	if r.Records > 0 {
		s.all = slices.Insert(s.all, first, r)
	}
	s.list(m.inputs)
	return nil
}
