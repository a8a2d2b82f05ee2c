package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/exec"
	"braid/storage"
)

// The status topic has, as JSON:
//
//	slot/ID/NUMBER    a slot's counts, from whoever owns it or did last
//	worker/ID/NAME    what a worker is doing, for as long as it keeps saying so
const (
	slotPosts, workerPosts = "slot/", "worker/"
	postInterval           = time.Second
)

type slotPost struct {
	Stats exec.Stats
	// Next has the offset that each partition has been read to, by source.
	Next                               map[int]map[int32]int64 `json:",omitempty"`
	Outbox                             storage.OutboxStats
	Letters, LettersTotal, LettersLost int64
}

type workerPost struct {
	api.Worker
	WaitingForDisk bool     `json:",omitempty"`
	Warnings       []string `json:",omitempty"`
	Retries        int64
	Latency        api.Latency
}

func (w *clusterWork) rollout() *rollout {
	s, err := w.read()
	if err != nil {
		return nil
	}
	return s.Pipelines[stateName(w.whole.plan.Name)]
}

// startReporting keeps this worker's posts and its horizon fresh. stop makes the last posts.
func (w *clusterWork) startReporting() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var reporting sync.WaitGroup
	reporting.Go(func() { w.keepPosting(ctx) })
	reporting.Go(func() { w.keepMeasuring(ctx) })
	return func() {
		cancel()
		reporting.Wait()
		w.postAll()
	}
}

// lastPostsTimeout is how long a worker that has finished waits to hear that the others have.
const lastPostsTimeout = 5 * time.Second

// signOff follows the end of this worker's part. One that has failed stays in the status until
// it is stopped, and one that has finished waits for the closing counts of the others.
func (w *clusterWork) signOff(stop context.Context) {
	switch w.whole.monitor.ownStatus().State {
	case api.Failed:
		ctx, cancel := context.WithCancel(w.ctx)
		context.AfterFunc(stop, cancel)
		w.background.Go(func() { w.keepPosting(ctx) })
		w.background.Go(func() { w.keepMeasuring(ctx) })
	case api.Finished:
		ctx, cancel := context.WithTimeout(stop, lastPostsTimeout)
		defer cancel()
		_ = w.Status.Sync(ctx) // then the counts are those last heard
		for d := w.rollout(); d != nil && ctx.Err() == nil; {
			changed := w.Status.Changed()
			if !slices.ContainsFunc(w.others(d), func(other workerPost) bool { return len(other.Slots) > 0 }) {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	default:
	}
}

func (w *clusterWork) keepPosting(ctx context.Context) {
	ticker := time.NewTicker(postInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		w.postAll()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (w *clusterWork) postAll() {
	if s := w.shift.Load(); s != nil && s.Lost.Err() == nil {
		w.postSlots(s)
	}
	if d := w.rollout(); d != nil {
		w.post(workerPosts+d.ID+"/"+w.config.Worker, w.ownPost(), w.config.SessionTimeout/3)
	}
}

// post sets a key if its value differs, or is older than life where that is not zero.
func (c *peers) post(key string, value any, life time.Duration) {
	encoded, err := json.Marshal(value)
	if old := c.Status.Entry(key); err == nil && (!bytes.Equal(old.Value, encoded) || life > 0 && time.Since(old.At) > life) {
		c.Post(storage.Write{Key: []byte(key), Value: encoded})
	}
}

// postSlots says nothing until the slots' outboxes have gone out, since their last owner may
// have posted deliveries that it did not live to commit.
func (c *peers) postSlots(s *shift) {
	if s.counted.Load() == nil {
		return
	}
	for slot, post := range s.posts() {
		c.post(slotPosts+s.rollout.ID+"/"+strconv.Itoa(slot), post, 0)
	}
}

// countSlots takes the counts of a cluster's slots for the status, unless it has just done so.
func (p *pipeline) countSlots(always bool) {
	if s := p.shift; s != nil && (always || time.Since(s.countedAt) >= postInterval/2) {
		s.counted.Store(new(p.slotCounts()))
		s.countedAt = time.Now()
	}
}

// slotCounts is for the goroutine that drives the dataflow.
func (p *pipeline) slotCounts() map[int]slotPost {
	posts := map[int]slotPost{}
	for _, slot := range p.shift.Slots {
		posts[slot] = slotPost{Stats: p.dataflow.SlotStats(slot), Next: map[int]map[int32]int64{}}
	}
	for i := range p.plan.Sources {
		var positions map[int32]connectors.Position
		if i < len(p.readers) {
			positions = p.readers[i].positions
		} else {
			positions, _ = p.storedPositions(i) // the source then fails to open
		}
		for partition, position := range positions {
			if post, own := posts[exec.SlotOfPartition(p.plan, i, partition)]; own {
				if post.Next[i] == nil {
					post.Next[i] = map[int32]int64{}
				}
				post.Next[i][partition] = position.Offset
			}
		}
	}
	return posts
}

// posts is for a shift that has loaded its slots.
func (s *shift) posts() map[int]slotPost {
	return s.withStores(*cmp.Or(s.counted.Load(), s.first.Load()))
}

// withStores adds what the slots' outboxes and dead letters say now.
func (s *shift) withStores(counts map[int]slotPost) map[int]slotPost {
	posts := map[int]slotPost{}
	for i, slot := range s.Slots {
		letters := s.states[i].Letters()
		posts[slot] = slotPost{counts[slot].Stats, counts[slot].Next, s.states[i].Outbox(), letters.Count(), letters.Total(), letters.Dropped()}
	}
	return posts
}

// dropPosts removes those of states that have gone, and of workers that have long been silent.
func (c *peers) dropPosts(s *shared) {
	for key, entry := range c.Status.Under("") {
		kind, rest, _ := strings.Cut(key, "/")
		id, _, _ := strings.Cut(rest, "/")
		// A state that is new may be heard of here before it is in the catalog.
		if age := time.Since(entry.At); s.withID(id) == nil && age > time.Minute || kind+"/" == workerPosts && age > time.Hour {
			c.Post(storage.Write{Key: []byte(key), Deleted: true})
		}
	}
}

func (w *clusterWork) ownPost() workerPost {
	post, status := workerPost{Worker: api.Worker{Name: w.config.Worker, Slots: []int{}}}, w.whole.monitor.ownStatus()
	if s := w.shift.Load(); s != nil {
		status, post.Slots, post.Warnings = s.monitor.ownStatus(), append(post.Slots, s.Slots...), s.monitor.ownWarnings()
		switch restoring := s.restoring.Load(); {
		case restoring != nil:
			post.Restore, status.Reason = restoring, restoring.String()
		case status.State != api.Running && status.State != api.Waiting:
			status.State, status.Reason = api.Starting, "" // it is the term that has ended
		case s.rollout.Previous != nil && status.Reason == "":
			status.Reason = "delivering the rows from before a change"
		}
	}
	post.State, post.Reason, post.Retries, post.Latency = status.State, status.Reason, status.Target.Retries, status.Latency
	post.WaitingForDisk = status.WaitingForDisk
	return post
}

// counts adds up what has been posted of a state's slots.
func (c *peers) counts(d *rollout) slotPost { return sumOfSlots(d, allSlots(d), c.posted(d)) }

func allSlots(d *rollout) []int {
	slots := make([]int, d.Plan.Options.Shards)
	for slot := range slots {
		slots[slot] = slot
	}
	return slots
}

// posted gives what has been heard of a state's slots.
func (c *peers) posted(d *rollout) map[int]slotPost {
	posts := map[int]slotPost{}
	for slot := range d.Plan.Options.Shards {
		var post slotPost
		if json.Unmarshal(c.Status.Get(slotPosts+d.ID+"/"+strconv.Itoa(slot)), &post) == nil {
			posts[slot] = post
		}
	}
	return posts
}

func sumOfSlots(d *rollout, slots []int, posts map[int]slotPost) (sum slotPost) {
	var stats []exec.Stats
	for _, slot := range slots {
		if post, found := posts[slot]; found {
			stats = append(stats, post.Stats)
			sum.Outbox.Add(post.Outbox)
			sum.Letters, sum.LettersTotal, sum.LettersLost = sum.Letters+post.Letters, sum.LettersTotal+post.LettersTotal, sum.LettersLost+post.LettersLost
		}
	}
	sum.Stats = exec.SumStats(len(d.Plan.Sources), len(d.Plan.Stages), stats)
	return sum
}

// statusOfSlots has the counts of some slots, and no state.
func (w *clusterWork) statusOfSlots(d *rollout, slots []int, posts map[int]slotPost) api.Pipeline {
	sum := sumOfSlots(d, slots, posts)
	status := statusOf(d.Plan, sum.Stats)
	status.Target.Written, status.Target.SetAside = sum.Outbox.DeliveredRows, sum.Outbox.SetAsideRows
	status.Target.OutboxRows, status.Target.OutboxBytes = sum.Outbox.PendingRows, sum.Outbox.PendingBytes
	status.DeadLetters, status.DeadLettersTotal, status.DeadLettersDropped = sum.Letters, sum.LettersTotal, sum.LettersLost
	w.horizon.Load().raiseLag(&status, d, slots, posts)
	return status
}

// others lists, by name, the other workers that have been heard from of late and have not left.
func (c *peers) others(d *rollout) (posts []workerPost) {
	entries := c.Status.Under(workerPosts + d.ID + "/")
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		var post workerPost
		if entry := entries[name]; name != c.config.Worker && time.Since(entry.At) < c.config.SessionTimeout && json.Unmarshal(entry.Value, &post) == nil &&
			post.State != api.Stopped && post.State != api.Finished {
			posts = append(posts, post)
		}
	}
	return posts
}

// status is that of the whole cluster.
func (w *clusterWork) status() api.Pipeline {
	own, d := w.whole.monitor.ownStatus(), w.rollout()
	if d == nil {
		return own
	}
	slots, posts := allSlots(d), w.posted(d)
	status, stats := w.statusOfSlots(d, slots, posts), sumOfSlots(d, slots, posts).Stats
	if len(posts) == 0 {
		status = statusOf(d.Plan, exec.Stats{})
	}
	status.State, status.Reason, status.Slots = own.State, own.Reason, len(slots)
	status.ShuffleRows, status.Share = w.horizon.Load().shuffleRows(d, stats), new(w.share(d, posts))
	status.Warnings = matchWarnings(&status, own.State == api.Finished)
	if rows := evictedRows(stats); rows > 0 {
		status.Warnings = append(status.Warnings, evictionWarning(rows))
	}
	if own.State == api.Paused {
		return status
	}

	self := w.ownPost()
	self.Self = true
	workers := append(w.others(d), self)
	slices.SortFunc(workers, func(a, b workerPost) int { return strings.Compare(a.Name, b.Name) })
	for _, worker := range workers {
		addWorker(&status, worker, w.statusOfSlots(d, worker.Slots, posts))
	}
	if own.State != api.Finished && own.State != api.Stopped {
		sumUpWorkers(&status)
	}
	return status
}

// addWorker lists a worker, given the counts of its slots.
func addWorker(status *api.Pipeline, post workerPost, part api.Pipeline) {
	post.StateRows, post.StateBytes = part.StateRows, part.StateBytes
	for i, source := range status.Sources {
		own := part.Sources[i]
		post.Partitions, post.Read, post.Lag = post.Partitions+len(own.Partitions), post.Read+own.Read, post.Lag+own.Lag
		for _, partition := range own.Partitions {
			if at, found := findPartition(source.Partitions, partition.ID); found {
				source.Partitions[at].Worker = post.Name
			}
		}
	}
	status.Workers = append(status.Workers, post.Worker)
	status.Target.Retries += post.Retries
	status.Latency.Add(post.Latency)
	status.WaitingForDisk = status.WaitingForDisk || post.WaitingForDisk
	for _, warning := range post.Warnings {
		if !slices.Contains(status.Warnings, warning) {
			status.Warnings = append(status.Warnings, warning)
		}
	}
}

func findPartition(partitions []api.Partition, id int32) (at int, found bool) {
	return slices.BinarySearchFunc(partitions, id, func(p api.Partition, id int32) int { return cmp.Compare(p.ID, id) })
}

// sumUpWorkers gives a pipeline the state of its workers. It runs if every slot does, and has
// failed once they all have.
func sumUpWorkers(status *api.Pipeline) {
	rank := map[api.State]int{api.Failed: -1, api.Starting: 1, api.Waiting: 2}
	worst := slices.MaxFunc(status.Workers, func(a, b api.Worker) int {
		return cmp.Or(rank[a.State]-rank[b.State], len(a.Reason)-len(b.Reason))
	})
	status.State, status.Reason = worst.State, ""
	if worst.Reason != "" {
		status.Reason = fmt.Sprintf("worker %s: %s", worst.Name, worst.Reason)
	}
	idle := status.IdleSlots()
	if len(idle) == 0 && worst.State != api.Running {
		status.State, status.Reason = api.Running, ""
	} else if len(idle) > 0 && worst.State == api.Running {
		status.State, status.Reason = api.Waiting, fmt.Sprintf("no worker has %s. The group deals them out again by itself", api.DescribeSlots(idle))
	}
	for _, w := range status.Workers {
		if w.State == api.Failed && status.State != api.Failed {
			status.Warnings = append(status.Warnings, fmt.Sprintf("The worker %s has failed, and the others do its work: %s", w.Name, w.Reason))
		} else if w.State != api.Running && w.Reason != "" && len(idle) == 0 {
			status.Warnings = append(status.Warnings, fmt.Sprintf("The worker %s is %s, and the others do its work: %s", w.Name, w.State, w.Reason))
		}
	}
}
