package storage

// Replay reports whether a pipeline is to go on from its state even if that is behind
// what it has written.
func (s *Store) Replay(name string) (asked bool, err error) {
	id, _, found, err := s.lookUp(name)
	if !found {
		return false, err
	}
	_, asked, err = s.get(nil, replayKey(id))
	return asked, err
}

// SetReplay durably sets what Replay reports of a pipeline that exists.
func (s *Store) SetReplay(name string, asked bool) error {
	id, _, found, err := s.lookUp(name)
	if !found {
		return err
	} else if asked {
		return s.db.Set(replayKey(id), nil, s.durably)
	}
	return s.db.Delete(replayKey(id), s.durably)
}

func replayKey(id []byte) []byte { return prefix{pipelineSpace}.with(id...).with(replaySpace) }
