package storage

import (
	"encoding/json"
	"fmt"
)

// A memo is what a sink knows of its target from one run to the next. It is small, and is
// stored as JSON. The target of a pipeline's dead letters has its own.

func (p *Pipeline) memoKey(letters bool) []byte {
	if letters {
		return p.space.with(memoSpace, 1)
	}
	return p.space.with(memoSpace, 0)
}

// LoadMemo reads a memo into a struct, and leaves that as it is where none was stored.
func (p *Pipeline) LoadMemo(letters bool, into any) error {
	memo, found, err := p.store.get(nil, p.memoKey(letters))
	if p.slot != nil {
		p.mu.Lock()
		if saved := p.slot.memos[string(p.memoKey(letters))]; saved != nil {
			memo, found = saved, true
		}
		p.mu.Unlock()
	}
	if !found {
		return err
	}
	if err := json.Unmarshal(memo, into); err != nil {
		return fmt.Errorf("%w: the memo of a target: %w", ErrCorrupt, err)
	}
	return nil
}

// SaveMemo durably replaces a memo. It is no part of an epoch, but that a slot's waits for
// the next commit.
func (p *Pipeline) SaveMemo(letters bool, from any) error {
	memo, err := json.Marshal(from)
	if err != nil {
		return err
	} else if p.slot == nil {
		return p.store.db.Set(p.memoKey(letters), memo, p.store.durably)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slot.memos[string(p.memoKey(letters))] = memo
	return nil
}
