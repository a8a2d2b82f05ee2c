package clickhouse

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/connectors"
)

// Memo is what a sink knows of its table from one run to the next. It is stored as JSON.
type Memo struct {
	// Table is the name that blocks have been sent to, and Identity tells the table that had it
	// then from one that takes it later. ID is what the user gives to have both forgotten.
	ID, Table, Identity string `json:",omitempty"`
	// Filled says that the table has taken rows.
	Filled bool `json:",omitempty"`
	// Unsent is the token of a waiting block of which the table is known to have nothing.
	Unsent string `json:",omitempty"`
	// Lapse says why the table may not know the token of a block in doubt. Mending the table
	// does not bring a token back, so this lasts until a block is sent.
	Lapse string `json:",omitempty"`
}

// note durably changes the memo.
func (s *Sink) note(change func(*Memo)) error {
	memo := s.memo
	if change(&memo); memo == s.memo {
		return nil
	}
	if s.cfg.SaveMemo != nil {
		if err := s.cfg.SaveMemo(memo); err != nil {
			return err
		}
	}
	s.memo = memo
	return nil
}

func (s *Sink) noteLapse(why string) error {
	if s.memo.Table != s.id.String() || s.memo.Lapse != "" || s.cfg.AtLeastOnce {
		return nil
	}
	return s.note(func(m *Memo) { m.Lapse = why })
}

// noteSending goes before an insert.
func (s *Sink) noteSending() error {
	return s.note(func(m *Memo) {
		if m.Table != s.id.String() {
			*m = Memo{ID: rand.Text(), Table: s.id.String()}
		}
		m.Identity, m.Unsent, m.Lapse = s.identity(s.seen), "", ""
		if s.cfg.Writers > 0 {
			// Each slot of a cluster has a memo, and one command must name them all.
			digest := sha256.Sum256([]byte(m.Table + "\x00" + m.Identity))
			m.ID = base32.StdEncoding.EncodeToString(digest[:15])
		}
	})
}

// identity is the same on all the servers that a URL may lead to.
func (s *Sink) identity(t *table) string {
	switch {
	case s.cfg.AtLeastOnce:
		return "" // each server may have a table of its own
	case t.Engine == "Distributed":
		return t.Engine
	}
	if tokens := tokensOf(t.EngineFull); t.replicated() && len(tokens) > 2 && tokens[2].text[0] == '\'' {
		path, _ := unquote(tokens[2].text)
		return strings.ReplaceAll(path, "{uuid}", t.UUID)
	}
	return t.UUID
}

// recognize fails unless t, which is nil if the name leads nowhere, still has what it took.
func (s *Sink) recognize(t *table) error {
	if s.memo.Table != s.id.String() || s.cfg.AtLeastOnce && len(s.client.hosts) > 1 {
		return nil
	}
	replaced := t != nil && s.memo.Identity != "" && !s.cfg.AtLeastOnce && s.identity(t) != s.memo.Identity
	var problem string
	switch {
	case !s.memo.Filled:
	case t == nil:
		problem = fmt.Sprintf("%v, though the pipeline has written to it", errNoTable)
	case replaced:
		problem = "is not the one that the pipeline has written to: that was dropped, renamed or exchanged, or this is another server"
	case !t.emptied():
	case s.cfg.Changes != nil && !t.replicated(): // a replica may only be behind
		problem = "is empty, though the pipeline has written to it"
	default:
		s.cfg.Warn(fmt.Sprintf("Table %s was found empty, though the pipeline had written to it. Those rows are written again only if you reset the pipeline.", s.id))
		return s.note(func(m *Memo) { m.Filled = false })
	}
	if problem != "" && s.cfg.Forget != s.memo.ID {
		lacks := "braid does not write the earlier rows again"
		if s.cfg.Changes != nil {
			lacks = "without the earlier rows it would have only those that change from now on"
		}
		return &connectors.LostTarget{
			ID: s.memo.ID, Problem: fmt.Sprintf("table %s %s; %s, so restore the table, or reset the pipeline to fill it anew", s.id, problem, lacks),
		}
	}
	if replaced && t.Empty == 0 {
		// Rows can be copied to a new table, but their tokens cannot.
		if err := s.noteLapse("has been replaced"); err != nil {
			return err
		}
	}
	if s.cfg.Forget != s.memo.ID {
		return nil
	}
	// The id is spent even if the table is back, so that it cannot cover a later loss.
	s.cfg.Notify(fmt.Sprintf("going on with table %s as it is now", s.id))
	return s.note(func(m *Memo) { m.ID, m.Filled = rand.Text(), m.Filled && problem == "" })
}

// emptied reports whether a table has no rows, and drops none by itself.
func (t *table) emptied() bool {
	return t.Empty != 0 && strings.HasSuffix(t.Engine, "MergeTree") && !strings.Contains(t.Engine, "Collapsing") && !strings.Contains(t.Engine, "Summing") &&
		!slices.ContainsFunc(tokensOf(t.EngineFull), func(t token) bool { return t.text == "TTL" })
}

// withhold fails if the block at hand is in doubt, and the table may not know its token.
func (s *Sink) withhold() error {
	if s.doubtSince.IsZero() || s.cfg.AtLeastOnce {
		return nil
	}
	if s.memory > 0 && s.now().Sub(s.doubtSince) > s.memory {
		why := fmt.Sprintf("remembers an insert for only %s (%s)", s.memory, replicatedSeconds)
		if err := s.note(func(m *Memo) { m.Lapse = why }); err != nil {
			return err
		}
	}
	if s.memo.Lapse == "" {
		return nil
	}
	return &connectors.StuckBlock{MaybeWritten: true, Withheld: true, Cause: fmt.Errorf(
		"a block has been in doubt since %s, and table %s %s, so sending it could store its rows twice; system.query_log has any attempts under the query_id %s",
		s.doubtSince.UTC().Format(time.RFC3339), s.id, s.memo.Lapse, literal(queryID(s.token)))}
}
