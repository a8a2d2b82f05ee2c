package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
)

const idSize = 8

func nameKey(name string) []byte { return append([]byte{nameSpace}, name...) }

// Definition returns what CreatePipeline stored under a name.
func (s *Store) Definition(name string) (definition []byte, found bool, err error) {
	_, definition, found, err = s.lookUp(name)
	return definition, found, err
}

func (s *Store) lookUp(name string) (id, definition []byte, found bool, err error) {
	value, found, err := s.get(nil, nameKey(name))
	if !found || err != nil {
		return nil, nil, false, err
	}
	if len(value) < idSize {
		return nil, nil, false, fmt.Errorf("%w: the entry of pipeline %q", ErrCorrupt, name)
	}
	return value[:idSize], value[idSize:], true, nil
}

// Epoch is the number of a pipeline's commits. It may be open meanwhile.
func (s *Store) Epoch(name string) (uint64, error) {
	_, h, err := s.headOf(name)
	return h.Epoch, err
}

// headOf gives a zero head for a pipeline that does not exist.
func (s *Store) headOf(name string) (space prefix, h head, err error) {
	id, _, found, err := s.lookUp(name)
	if !found {
		return nil, h, err
	}
	space = prefix{pipelineSpace}.with(id...)
	p := &Pipeline{store: s, space: space}
	err = p.readHead()
	return space, p.committed, err
}

// StateID is what Pipeline.ID would give, or empty for a name with no state.
func (s *Store) StateID(name string) (string, error) {
	id, _, _, err := s.lookUp(name)
	return hex.EncodeToString(id), err
}

// Pipelines lists the names that have a state.
func (s *Store) Pipelines() (names []string, err error) {
	err = s.scan(prefix{nameSpace}, nil, func(name, _ []byte) error {
		names = append(names, string(name))
		return nil
	})
	return names, err
}

// Inferred returns what SaveInferred last stored, or nil.
func (s *Store) Inferred() ([]byte, error) {
	inferred, _, err := s.get(nil, []byte{inferredKey})
	return inferred, err
}

// SaveInferred durably replaces the columns that were inferred for sources.
func (s *Store) SaveInferred(inferred []byte) error {
	if err := s.migrateToWrite(); err != nil {
		return err
	}
	return s.db.Set([]byte{inferredKey}, inferred, s.durably)
}

// CreatePipeline durably gives a name that is not in use an empty state.
func (s *Store) CreatePipeline(name string, definition []byte) error {
	if err := s.migrateToWrite(); err != nil {
		return err
	}
	id := make([]byte, idSize)
	if _, err := rand.Read(id); err != nil {
		return err
	}
	return s.db.Set(nameKey(name), append(id, definition...), s.durably)
}

// Redefine durably replaces the definition of the pipeline, which has the given name.
func (p *Pipeline) Redefine(name string, definition []byte) error {
	return p.store.db.Set(nameKey(name), p.space[1:].with(definition...), p.store.durably)
}

// DropPipeline durably removes a pipeline that is not open, if it exists, and
// gives its disk space back.
func (s *Store) DropPipeline(ctx context.Context, name string) error {
	return s.SaveCatalog(ctx, nil, name)
}

// Catalog returns what SaveCatalog last stored, or nil.
func (s *Store) Catalog() ([]byte, error) {
	catalog, _, err := s.get(nil, []byte{catalogKey})
	return catalog, err
}

// SaveCatalog durably replaces the catalog, unless that is nil, and drops pipelines
// in the same step.
func (s *Store) SaveCatalog(ctx context.Context, catalog []byte, drop ...string) error {
	return s.Save(ctx, CatalogChange{Catalog: catalog, Drop: drop})
}

// Jobs returns what Save last stored of them, or nil.
func (s *Store) Jobs() ([]byte, error) {
	jobs, _, err := s.get(nil, []byte{jobsKey})
	return jobs, err
}

// CatalogChange is one write. What is nil stays as it is.
type CatalogChange struct {
	Catalog, Jobs []byte
	// Drop names pipelines that are not open.
	Drop   []string
	Rename *Rename
}

// Rename gives a state that is not open another name and definition. A state under that name is dropped.
type Rename struct {
	From, To   string
	Definition []byte
}

func (r *Rename) addTo(batch *pebble.Batch, s *Store) error {
	id, _, found, err := s.lookUp(r.From)
	if !found {
		return cmp.Or(err, fmt.Errorf("%q has no state", r.From))
	}
	return errors.Join(batch.Delete(nameKey(r.From), nil), batch.Set(nameKey(r.To), prefix(id).with(r.Definition...), nil))
}

// Save durably makes a change.
func (s *Store) Save(ctx context.Context, change CatalogChange) error {
	if err := s.migrateToWrite(); err != nil {
		return err
	}
	batch := s.db.NewBatch()
	defer batch.Close()
	for key, value := range map[byte][]byte{catalogKey: change.Catalog, jobsKey: change.Jobs} {
		if value == nil {
			continue
		} else if err := batch.Set([]byte{key}, value, nil); err != nil {
			return err
		}
	}
	drop := change.Drop
	if change.Rename != nil {
		drop = append(slices.Clip(drop), change.Rename.To)
	}
	var freed []prefix
	for _, name := range drop {
		id, _, found, err := s.lookUp(name)
		if found {
			space := prefix{pipelineSpace}.with(id...)
			freed = append(freed, space)
			err = errors.Join(batch.Delete(nameKey(name), nil), batch.DeleteRange(space, space.end(), nil))
		}
		if err != nil {
			return err
		}
	}
	if change.Rename != nil {
		if err := change.Rename.addTo(batch, s); err != nil {
			return err
		}
	}
	if err := s.db.Apply(batch, s.durably); err != nil {
		return err
	}
	// The change stands whether or not these work, and restarts and compactions do the same.
	if err := s.sweepFiles(); err != nil {
		logger{}.Errorf("freeing a dropped pipeline's space: %v", err)
	}
	for _, space := range freed {
		if err := s.db.Compact(ctx, space, space.end(), false); err != nil && ctx.Err() == nil {
			logger{}.Errorf("freeing a dropped pipeline's space: %v", err)
		}
	}
	return nil
}

// sweepFiles removes the outbox files and the runs of pipelines that were dropped.
func (s *Store) sweepFiles() error {
	for _, folder := range []string{spoolDir, indexDir} {
		// The files are listed first, so that a pipeline made meanwhile has none among them.
		folder = s.files.PathJoin(s.dir, folder)
		names, errList := listFolder(s.files, folder)
		exists := map[string]bool{}
		err := errors.Join(errList, s.scan(prefix{nameSpace}, nil, func(_, value []byte) error {
			exists[hex.EncodeToString(value[:min(len(value), idSize)])] = true
			return nil
		}), s.Replicas(func(id string, slot int, _ []byte) { exists[SlotID(id, slot)] = true }))
		for _, name := range names {
			if owner, _, _ := strings.Cut(name, "."); len(owner) == 2*idSize && !exists[owner] && err == nil {
				err = s.files.RemoveAll(s.files.PathJoin(folder, name))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
