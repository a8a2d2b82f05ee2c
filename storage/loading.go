package storage

import "sync/atomic"

// Loading keeps the tasks of a pipeline within their memory while they read their state back. They
// may have written it under a larger budget. It is safe for concurrent use.
type Loading struct {
	// Limit is for all of them. Once it is passed, a log or a table that is being read may take Peak
	// bytes, and keeps Rest.
	Limit, Peak, Rest int
	loaded            atomic.Int64
}

// Load is one log's or table's part of a Loading. The zero value has no limit.
type Load struct {
	all  *Loading
	size int
}

// Load begins the reading of the log.
func (l *Log) Load() Load { return Load{all: l.task.Loading} }

// Load begins the reading of the journal.
func (j *Journal) Load() Load { return Load{all: j.task.Loading} }

// Fit takes the size so far, and calls shrink if that is too much. done is set for the last call.
func (l *Load) Fit(size func() int, done bool, shrink func(limit int)) {
	if l.all == nil {
		return
	}
	most := l.all.Peak
	if done {
		most = l.all.Rest
	}
	if l.count(size()) > l.all.Limit && l.size > most {
		shrink(l.all.Rest)
		l.count(size())
	}
}

func (l *Load) count(size int) (total int) {
	grown := size - l.size
	l.size = size
	return int(l.all.loaded.Add(int64(grown)))
}
