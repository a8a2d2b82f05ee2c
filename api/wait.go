package api

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// Wait is a source that some of a pipeline's rows wait for, while nothing is wrong.
type Wait struct {
	For string `json:"for"`
	// Text says which rows wait, and until when.
	Text string `json:"text"`
}

// Snapshot is how far the reading of a database's table has come.
type Snapshot struct {
	// Read counts the rows as of the last commit. Left goes by the database's estimate of the table's size.
	Read int64 `json:"read"`
	Left int64 `json:"left"`
}

func (s Snapshot) String() string {
	return fmt.Sprintf("its snapshot has read %s of about %s rows", humanize.Comma(s.Read), humanize.Comma(s.Read+s.Left))
}
