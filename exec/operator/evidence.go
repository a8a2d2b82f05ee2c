package operator

import (
	"cmp"
	"slices"

	"braid/column"
	"braid/exec/tuple"
)

// A join sees only that the other side does not hold a key at the moment. Whether that side is
// empty, an hour off, a little late or spelled otherwise shows in a few samples of both. They cost
// a look at one row of each push, apart from a shard's first rows and a short search after a miss.

const (
	// closeRows is how many of a side's first rows are all looked at, which makes a small input's times exact.
	closeRows = 1024
	// searchedRows is how many rows of the other side are searched for the key of a miss.
	searchedRows = 16384
	// A shard keeps shardSamples keys and misses of each side, and a stage as many as the other two say.
	shardSamples, stageKeys, stageMisses = 2, 3, 16
)

// Evidence is what has been seen of one side of a join.
type Evidence struct {
	// Oldest and Newest are times of its rows. They are zero until there is one, and where time does not count.
	Oldest, Newest int64 `json:",omitempty"`
	// Keys has some of its first keys.
	Keys   []string `json:",omitempty"`
	Misses []Miss   `json:",omitempty"`
}

// Miss is a row whose key the other side did not hold.
type Miss struct {
	Key string
	// Time is the row's, or in a join that does not go by time, when it was given up.
	Time int64
	// The other side's next Budget rows are searched for Hash.
	Hash   uint64 `json:",omitempty"`
	Budget int    `json:",omitempty"`
	// Found is set if the key has come there since, at FoundAt.
	Found   bool  `json:",omitempty"`
	FoundAt int64 `json:",omitempty"`
}

// Add takes in the evidence of another shard or slot.
func (e *Evidence) Add(other *Evidence) {
	if other.Newest != 0 {
		e.widen(other.Oldest)
		e.widen(other.Newest)
	}
	for _, key := range other.Keys {
		e.addKey(key, stageKeys)
	}
	e.Misses = append(e.Misses, other.Misses[:min(len(other.Misses), stageMisses-len(e.Misses))]...)
}

func (e *Evidence) widen(t int64) {
	e.Oldest, e.Newest = min(cmp.Or(e.Oldest, t), t), max(cmp.Or(e.Newest, t), t)
}

func (e *Evidence) addKey(key string, most int) {
	if len(e.Keys) < most && !slices.Contains(e.Keys, key) {
		e.Keys = append(e.Keys, key)
	}
}

// Observe goes before some rows are pushed to a join.
func (e *Env) Observe(input int, batch *column.Batch, rows []int32, hashes []uint64) {
	e.searchFor(e.Summary.Evidence[1-input].Misses, batch, rows, hashes)

	seen, isEarly := &e.Summary.Evidence[input], e.Summary.Sides[input].In < closeRows
	if key := tuple.Key(e.Stage.Inputs[input].Key); isEarly && len(key) > 0 && len(seen.Keys) < shardSamples {
		for _, row := range rows[:min(len(rows), 2*shardSamples)] {
			if at := (tuple.Ref{Batch: batch, Row: int(row)}); !key.HasNull(at) {
				seen.addKey(key.Text(at), shardSamples)
			}
		}
	}
	if _, _, timed := e.Stage.PairSpan(input); !timed {
		return
	}
	if !isEarly {
		rows = rows[len(rows)-1:]
	}
	times := tuple.SystemOf(batch).Time.Words
	for _, row := range rows {
		seen.widen(times[row])
	}
}

// searchFor notes the misses whose keys are among some rows of the other side.
func (e *Env) searchFor(misses []Miss, batch *column.Batch, rows []int32, hashes []uint64) {
	for i := range misses {
		m := &misses[i]
		if m.Budget == 0 || len(hashes) == 0 {
			continue
		}
		m.Budget = max(0, m.Budget-len(rows))
		if at := slices.IndexFunc(rows, func(row int32) bool { return hashes[row] == m.Hash }); at >= 0 {
			m.Budget, m.Found, m.FoundAt = 0, true, e.timeOf(tuple.Ref{Batch: batch, Row: int(rows[at])})
		}
		if m.Budget == 0 {
			m.Hash = 0
		}
	}
}

// IsMissSampled reports whether NoteMiss wants a side's nth miss. It takes one each time that
// their number has doubled, so its samples stay typical of most of them.
func IsMissSampled(n int64) bool { return n&(n-1) == 0 }

// NoteMiss keeps a row whose key the other side did not hold, in place of the oldest such.
func (e *Env) NoteMiss(input int, at tuple.Ref) {
	seen, key := &e.Summary.Evidence[input], tuple.Key(e.Stage.Inputs[input].Key)
	if len(key) == 0 {
		return
	}
	miss := Miss{Key: key.Text(at), Time: e.timeOf(at), Hash: key.Hash(nil, at.Batch)[at.Row], Budget: searchedRows}
	seen.Misses = append(seen.Misses[max(0, len(seen.Misses)+1-shardSamples):], miss)
}

// timeOf gives what Miss.Time has for a row.
func (e *Env) timeOf(at tuple.Ref) int64 {
	if _, _, timed := e.Stage.PairSpan(0); timed {
		return tuple.SystemOf(at.Batch).Time.Words[at.Row]
	}
	return e.Clock.Wall
}
