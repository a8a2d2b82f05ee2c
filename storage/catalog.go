package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

const idSize = 8

func catalogKey(name string) []byte { return append([]byte{catalogSpace}, name...) }

// Definition returns what CreatePipeline stored under a name.
func (s *Store) Definition(name string) (definition []byte, found bool, err error) {
	_, definition, found, err = s.lookUp(name)
	return definition, found, err
}

func (s *Store) lookUp(name string) (id, definition []byte, found bool, err error) {
	value, found, err := s.get(nil, catalogKey(name))
	if !found || err != nil {
		return nil, nil, false, err
	}
	if len(value) < idSize {
		return nil, nil, false, fmt.Errorf("%w: the entry of pipeline %q", ErrCorrupt, name)
	}
	return value[:idSize], value[idSize:], true, nil
}

// CreatePipeline durably gives a name that is not in use an empty state.
func (s *Store) CreatePipeline(name string, definition []byte) error {
	id := make([]byte, idSize)
	if _, err := rand.Read(id); err != nil {
		return err
	}
	return s.db.Set(catalogKey(name), append(id, definition...), s.durably)
}

// DropPipeline durably removes a pipeline that is not open, if it exists, and
// gives its disk space back.
func (s *Store) DropPipeline(ctx context.Context, name string) error {
	id, _, found, err := s.lookUp(name)
	if !found {
		return err
	}
	space := prefix{pipelineSpace}.with(id...)
	batch := s.db.NewBatch()
	defer batch.Close()
	if err := errors.Join(batch.Delete(catalogKey(name), nil), batch.DeleteRange(space, space.end(), nil)); err != nil {
		return err
	}
	if err := batch.Commit(s.durably); err != nil {
		return err
	}
	return s.db.Compact(ctx, space, space.end(), false)
}
