package server

import (
	"slices"
	"sync"
	"time"

	"braid/api"
)

const (
	sampleInterval = 2 * time.Second
	samplesKept    = int(10 * time.Minute / sampleInterval)
)

// history keeps each pipeline's recent samples, so that a chart is full when its
// page opens. It is safe for concurrent use.
type history struct {
	mu      sync.Mutex
	samples map[string][]api.Sample
}

// add takes a sample of each pipeline, and forgets those that are gone.
func (h *history) add(now time.Time, pipelines []api.Pipeline) {
	h.mu.Lock()
	defer h.mu.Unlock()
	kept := make(map[string][]api.Sample, len(pipelines))
	for i := range pipelines {
		p := &pipelines[i]
		samples := h.samples[p.Name]
		if hasCounts(p) {
			sample := sampleOf(now, p)
			// Only a new state has written less, and its totals do not go on from the old one's.
			if len(samples) > 0 && sample.Written < samples[len(samples)-1].Written {
				samples = nil
			}
			samples = append(samples, sample)
		}
		kept[p.Name] = samples[max(0, len(samples)-samplesKept):]
	}
	h.samples = kept
}

func (h *history) of(name string) []api.Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples[name])
}

// hasCounts is false until a pipeline has loaded its state. Its zeros until then
// would make the stored totals look like a burst of rows.
func hasCounts(p *api.Pipeline) bool { return len(p.Sources) > 0 }

func sampleOf(now time.Time, p *api.Pipeline) api.Sample {
	sample := api.Sample{Time: now.UTC().Truncate(time.Millisecond), Written: p.Target.Written, Latency: p.Latency.Current, StateBytes: p.StateBytes}
	for _, source := range p.Sources {
		sample.Read += source.Read
		sample.Lag += source.Lag
	}
	return sample
}
