package window

import "errors"

// A jump of the watermark may close more windows than memory has room for, and freeing them is
// itself a change to the state. So between two steps, a shard writes that ahead of the commit.

// heldSize includes the writes that wait for the commit.
func (s *shard) heldSize() int { return s.stateSize() + s.Store.Unwritten() }

// keepWithin makes room once the shard has grown well past a size. save adds its changes to the
// store's writes. Neither kept nor pages may be in use.
func (s *shard) keepWithin(size int, save func() error) error {
	if s.heldSize() <= size+s.workBytes() {
		return nil
	}
	if err := errors.Join(save(), s.Store.WriteAhead()); err != nil {
		return err
	}
	s.shrinkState(size)
	return nil
}

// emptyWorkspace is for the middle of withState.
func (s *sessions) emptyWorkspace(size int) error {
	if err := errors.Join(s.storeKeys(), s.kept.End(), s.pages.End()); err != nil {
		return err
	}
	return errors.Join(s.keepWithin(size, s.saveStored), s.kept.Begin(), s.pages.Begin())
}
