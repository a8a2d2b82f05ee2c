package storage

import "encoding/binary"

// Keys sort bytewise, and numbers in them are big-endian.
//
//	'c'                                  the catalog: the statements that are stored
//	'i'                                  the columns that were inferred for sources
//	'j'                                  the jobs: rebuilds and repairs
//	'n' name                             a pipeline: id[8], then its plan
//	'p' id[8] 'a'                        how far the outbox's first queue has been delivered
//	'p' id[8] 'b' queue[2] ...           the keys 'a', 'o' and 'q' of any other queue
//	'p' id[8] 'd' number[8]              a dead letter
//	'p' id[8] 'h'                        the head: what the last commit made live
//	'p' id[8] 'm' 0                      the memo of the first queue's target
//	'p' id[8] 'm' 1                      that of the target for copies of dead letters
//	'p' id[8] 'm' 2 queue[2]             that of any other target
//	'p' id[8] 'o' number[8]              a block of the first queue
//	'p' id[8] 'q' index[8]               a part of its oldest block, if that was split
//	'p' id[8] 'r'                        there, and empty, from braid state replay until the next start
//	'p' id[8] 's' task[6]                a task's summary
//	'p' id[8] 't' task[6] 'j' table[1] 'e' key
//	                                     an entry of run 0 of one of a task's journaled tables
//	'p' id[8] 't' task[6] 'j' table[1] 'p' run[8] key
//	                                     the page of a slot's run that ends with that key
//	'p' id[8] 't' task[6] 'j' table[1] 'r'
//	                                     the list of that table's runs
//	'p' id[8] 't' task[6] 'j' table[1] 's' number[8]
//	                                     a segment of that table's journal
//	'p' id[8] 't' task[6] 'k' key        an entry of a task's table
//	'p' id[8] 't' task[6] 'l' log[1] block[8] from[2]
//	                                     a segment of one of a task's row logs, or changed flags
//	'p' id[8] 'u' task[6] number[8]      a record of a task's undo log, until its epoch commits
//	'r' state[8] slot[2]                 the mark of a cluster's slot, whose keys are under 'p'
//
// A task is its group[2] and its index[4] in the group.
const (
	catalogKey    = 'c'
	inferredKey   = 'i'
	jobsKey       = 'j'
	nameSpace     = 'n'
	pipelineSpace = 'p'
	replicaSpace  = 'r'

	deliveredSpace  = 'a'
	queueSpace      = 'b'
	deadLetterSpace = 'd'
	headSpace       = 'h'
	memoSpace       = 'm'
	outboxSpace     = 'o'
	partSpace       = 'q'
	replaySpace     = 'r'
	summarySpace    = 's'
	taskSpace       = 't'
	undoSpace       = 'u'

	journalSpace = 'j'
	entrySpace   = 'k'
	logSpace     = 'l'

	firstRunSpace = 'e'
	pageSpace     = 'p'
	runListKey    = 'r'
	segmentSpace  = 's'
)

// prefix is the start of a key. Extending it never changes it.
type prefix []byte

func (p prefix) with(tail ...byte) prefix { return append(p[:len(p):len(p)], tail...) }

func (p prefix) numbered(n uint64) prefix { return binary.BigEndian.AppendUint64(p[:len(p):len(p)], n) }

func (p prefix) task(id TaskID) prefix {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(p[:len(p):len(p)], id.Group), id.Index)
}

// end is the first key after all those that start with p.
func (p prefix) end() []byte {
	end := append([]byte(nil), p...)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}
