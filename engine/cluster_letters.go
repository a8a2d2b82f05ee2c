package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"braid/api"
	"braid/storage"
)

// letters gives a pipeline's dead letters, by slot, as Kafka has them now.
func (c *peers) letters(ctx context.Context, d *rollout) ([]storage.Letters, error) {
	if d == nil || !d.started() {
		return nil, nil
	}
	c.copies.Lock()
	defer c.copies.Unlock()
	letters, err := c.topicsOf(d).Letters(ctx, c.store)
	if err != nil {
		return nil, fmt.Errorf("the dead letters of %s: %w", d.Plan.Name, err)
	}
	return letters, nil
}

func (c *peers) allLetters(ctx context.Context) (all []pipelineLetters, _ error) {
	s, err := c.read()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.Pipelines)) {
		slots, err := c.letters(ctx, s.Pipelines[name])
		if err != nil {
			return nil, err
		}
		for _, letters := range slots {
			all = append(all, pipelineLetters{s.Pipelines[name].Plan.Name, letters})
		}
	}
	return all, nil
}

func (c *peers) newestLetters(ctx context.Context, name string, limit int) ([]api.DeadLetter, error) {
	s, err := c.read()
	if err != nil {
		return nil, err
	}
	slots, err := c.letters(ctx, s.Pipelines[stateName(name)])
	newest := []api.DeadLetter{}
	for i := 0; i < len(slots) && err == nil; i++ {
		end := len(newest) + limit
		err = slots[i].Newest(func(stored storage.DeadLetter) error {
			if len(newest) == end {
				return storage.ErrStopScan
			}
			newest = append(newest, letterOf(stored))
			return nil
		})
		slices.SortStableFunc(newest, func(a, b api.DeadLetter) int { return b.Time.Compare(a.Time) })
		newest = newest[:min(len(newest), limit)]
	}
	return newest, err
}
