package postgres

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/jackc/pglogrepl"

	"braid/connectors"
)

// place is how far one source has come. A copy stays valid, since no element of a slice or map in
// it is ever overwritten.
type place struct {
	// LSN is the position's Offset. All transactions that committed before it have been given.
	LSN pglogrepl.LSN `json:"-"`
	// Next is the offset of the next record, and Highest the highest time of a row so far.
	Next, Highest int64
	// Transaction is the commit of one that is too large to be held, and Given counts its changes so far.
	Transaction pglogrepl.LSN `json:",omitempty"`
	Given       int64         `json:",omitempty"`
	Snapshot    snapshot      `json:",omitzero"`
	Shape       shape
}

// snapshot is how far the reading of a table's rows has come, and zero once it is complete.
type snapshot struct {
	// By names the columns that order the rows, which have Types, and After has their values in the last row so far.
	By    []string
	Types []uint32
	After key `json:",omitempty"`
	// Done is set once the last range has been given, and Rows counts those so far.
	Done bool  `json:",omitempty"`
	Rows int64 `json:",omitempty"`
	// Again has the primary keys of rows that must be read on their own.
	Again []key `json:",omitempty"`
	// Until is where the log ended when the last range was read, at Time.
	Until pglogrepl.LSN `json:",omitempty"`
	Time  int64         `json:",omitempty"`
	// Recent has transactions that the log has given, and that a range might not see yet.
	Recent []uint32 `json:",omitempty"`
	// Replaces is the offset of its first range, if it is to remove the older rows at its end. Their
	// times go up to Replaced.
	Replaces, Replaced int64 `json:",omitempty"`
}

func (s *snapshot) isRunning() bool { return s.By != nil }

// key has values as PostgreSQL spells them. Only PostgreSQL can say which of two is the greater.
type key [][]byte

func (p *place) position(table uint32) connectors.Position {
	cursor, _ := json.Marshal(p) // numbers and strings always marshal
	return connectors.Position{
		Offset: int64(p.LSN), Identity: identityOf(table), Cursor: string(cursor), InSnapshot: p.Snapshot.isRunning(), SnapshotRows: p.Snapshot.Rows,
	}
}

func identityOf(table uint32) string { return strconv.FormatUint(uint64(table), 10) }

func (p *place) restore(position connectors.Position) error {
	p.LSN = pglogrepl.LSN(position.Offset)
	if err := json.Unmarshal([]byte(position.Cursor), p); err != nil {
		return fmt.Errorf("its stored position is damaged: %w", err)
	}
	return nil
}
