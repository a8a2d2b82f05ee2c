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
	"time"

	"braid/api"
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
	Stats                              exec.Stats
	Outbox                             storage.OutboxStats
	Letters, LettersTotal, LettersLost int64
}

type workerPost struct {
	api.Worker
	Warnings []string `json:",omitempty"`
	Retries  int64
	Latency  api.Latency
}

func (w *clusterWork) rollout() *rollout {
	s, err := w.read()
	if err != nil {
		return nil
	}
	return s.Pipelines[stateName(w.whole.plan.Name)]
}

func (w *clusterWork) keepPosting(ctx context.Context) {
	ticker := time.NewTicker(postInterval)
	defer ticker.Stop()
	for last := false; ; {
		if d := w.rollout(); d != nil {
			w.post(workerPosts+d.ID+"/"+w.config.Worker, w.ownPost(), w.config.SessionTimeout/3)
		}
		if s := w.shift.Load(); s != nil && s.Lost.Err() == nil {
			w.postSlots(s)
		}
		if last {
			return
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			last = true
		}
	}
}

// post sets a key if its value differs, or is older than life where that is not zero.
func (c *peers) post(key string, value any, life time.Duration) {
	encoded, err := json.Marshal(value)
	if old := c.Status.Entry(key); err == nil && (!bytes.Equal(old.Value, encoded) || life > 0 && time.Since(old.At) > life) {
		c.Post(storage.Write{Key: []byte(key), Value: encoded})
	}
}

func (c *peers) postSlots(s *shift) {
	counts := s.counted.Load()
	for i := 0; counts != nil && i < len(*counts); i++ {
		letters := s.states[i].Letters()
		post := slotPost{(*counts)[i], s.states[i].Outbox(), letters.Count(), letters.Total(), letters.Dropped()}
		c.post(slotPosts+s.rollout.ID+"/"+strconv.Itoa(s.Slots[i]), post, 0)
	}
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
		status, post.Slots, post.Warnings = s.monitor.ownStatus(), append(post.Slots, s.Slots...), s.monitor.unseenFields()
		switch restoring := s.restoring.Load(); {
		case restoring != nil:
			status.Reason = *restoring
		case status.State != api.Running && status.State != api.Waiting:
			status.State, status.Reason = api.Starting, "" // it is the term that has ended
		case s.rollout.Previous != nil && status.Reason == "":
			status.Reason = "delivering the rows from before a change"
		}
	}
	post.State, post.Reason, post.Retries, post.Latency = status.State, status.Reason, status.Target.Retries, status.Latency
	return post
}

// counts adds up what has been posted of a state's slots.
func (c *peers) counts(d *rollout) (sum slotPost) {
	sum, _ = c.countsBySlot(d)
	return sum
}

func (c *peers) countsBySlot(d *rollout) (sum slotPost, slots map[int]slotPost) {
	var stats []exec.Stats
	posts := c.Status.Under(slotPosts + d.ID + "/")
	slots = map[int]slotPost{}
	for slot := range d.Plan.Options.Shards {
		var post slotPost
		if json.Unmarshal(posts[strconv.Itoa(slot)].Value, &post) != nil {
			continue
		}
		slots[slot], stats = post, append(stats, post.Stats)
		sum.Outbox.Add(post.Outbox)
		sum.Letters, sum.LettersTotal, sum.LettersLost = sum.Letters+post.Letters, sum.LettersTotal+post.LettersTotal, sum.LettersLost+post.LettersLost
	}
	sum.Stats = exec.SumStats(len(d.Plan.Sources), len(d.Plan.Stages), stats)
	return sum, slots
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
	sum, slots := w.countsBySlot(d)
	if len(slots) == 0 {
		sum.Stats = exec.Stats{}
	}
	status := statusOf(d.Plan, sum.Stats)
	status.Target.Written, status.Target.SetAside = sum.Outbox.DeliveredRows, sum.Outbox.SetAsideRows
	status.Target.OutboxRows, status.Target.OutboxBytes = sum.Outbox.PendingRows, sum.Outbox.PendingBytes
	status.DeadLetters, status.DeadLettersTotal, status.DeadLettersDropped = sum.Letters, sum.LettersTotal, sum.LettersLost
	status.Warnings = matchWarnings(&status, own.State == api.Finished)
	if rows := evictedRows(sum.Stats); rows > 0 {
		status.Warnings = append(status.Warnings, evictionWarning(rows))
	}
	if own.State == api.Paused {
		status.State = own.State
		return status
	}

	posts := append(w.others(d), w.ownPost())
	slices.SortFunc(posts, func(a, b workerPost) int { return strings.Compare(a.Name, b.Name) })
	for _, post := range posts {
		for _, slot := range post.Slots {
			part := statusOf(d.Plan, exec.SumStats(len(d.Plan.Sources), len(d.Plan.Stages), []exec.Stats{slots[slot].Stats}))
			post.StateRows, post.StateBytes = post.StateRows+part.StateRows, post.StateBytes+part.StateBytes
			for _, source := range part.Sources {
				post.Partitions, post.Read, post.Lag = post.Partitions+len(source.Partitions), post.Read+source.Read, post.Lag+source.Lag
			}
		}
		status.Workers = append(status.Workers, post.Worker)
		status.Target.Retries += post.Retries
		status.Latency.Add(post.Latency)
		for _, warning := range post.Warnings {
			if !slices.Contains(status.Warnings, warning) {
				status.Warnings = append(status.Warnings, warning)
			}
		}
	}
	if status.State, status.Reason = own.State, own.Reason; own.State != api.Finished && own.State != api.Stopped {
		sumUpWorkers(&status, d.Plan.Options.Shards)
	}
	return status
}

// sumUpWorkers gives a pipeline the state of its workers. It runs if every slot does.
func sumUpWorkers(status *api.Pipeline, slots int) {
	running := map[int]bool{}
	var worst *api.Worker
	rank := map[api.State]int{api.Starting: 1, api.Waiting: 2, api.Failed: 3}
	for i := range status.Workers {
		worker := &status.Workers[i]
		for _, slot := range worker.Slots {
			running[slot] = running[slot] || worker.State == api.Running
		}
		if worst == nil || cmp.Or(rank[worker.State]-rank[worst.State], len(worker.Reason)-len(worst.Reason)) > 0 {
			worst = worker
		}
	}
	var idle []int
	for slot := range slots {
		if !running[slot] {
			idle = append(idle, slot)
		}
	}
	status.State, status.Reason = worst.State, ""
	if worst.Reason != "" {
		status.Reason = fmt.Sprintf("worker %s: %s", worst.Name, worst.Reason)
	}
	if len(idle) == 0 && worst.State != api.Running {
		if status.Reason != "" {
			status.Warnings = append(status.Warnings, fmt.Sprintf("The worker %s is %s, and the others do its work: %s", worst.Name, worst.State, worst.Reason))
		}
		status.State, status.Reason = api.Running, ""
	} else if len(idle) > 0 && worst.State == api.Running {
		status.State, status.Reason = api.Waiting, fmt.Sprintf("no worker has %s. The group deals them out again by itself", describeSlots(idle))
	}
}

func describeSlots(slots []int) string {
	if len(slots) == 1 {
		return "slot " + api.Ranges(slots)
	}
	return "slots " + api.Ranges(slots)
}
