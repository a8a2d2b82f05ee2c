package cluster

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"braid/connectors"
	"braid/connectors/kafka"
	"braid/storage"
)

// mark says how much of its changelog a copy has. It is stored with the copy, as JSON.
type mark struct {
	// Next has the offset to go on at in each partition.
	Next map[int32]int64
	// At is a time, in Unix seconds, after which every delete that the copy lacks was written.
	At int64
	// Parts counts those of the values that have any, by their keys in hexadecimal.
	Parts map[string]int
}

func parseMark(stored []byte) *mark {
	m := &mark{Next: map[int32]int64{}, At: time.Now().Unix(), Parts: map[string]int{}}
	if json.Unmarshal(stored, m) != nil || m.Next == nil || m.Parts == nil || m.hasTooManyParts() {
		return &mark{Next: map[int32]int64{}, At: time.Now().Unix(), Parts: map[string]int{}}
	}
	return m
}

// hasTooManyParts is true of a count that no value can reach. Each would get a tombstone.
func (m *mark) hasTooManyParts() bool {
	const mostParts = (4 << 30) / maxPart // Pebble takes no larger value
	for _, parts := range m.Parts {
		if parts > mostParts {
			return true
		}
	}
	return false
}

func (m *mark) encode() []byte {
	encoded, _ := json.Marshal(m) // numbers and strings always marshal
	return encoded
}

// swapParts records the number of a key's parts, and returns what it was.
func (m *mark) swapParts(key []byte, parts int) (had int) {
	if parts == 0 && len(m.Parts) == 0 {
		return 0
	}
	name := hex.EncodeToString(key)
	if had = m.Parts[name]; parts > 0 {
		m.Parts[name] = parts
	} else {
		delete(m.Parts, name)
	}
	return had
}

// held gives the offset of each slot that has a copy here.
func (p *Pipeline) held(store *storage.Store) map[int]int64 {
	held := map[int]int64{}
	// This only guides the assignment, and a store that fails is met when a slot opens.
	_ = store.Replicas(func(id string, slot int, stored []byte) {
		if id == p.id && slot < p.slots && len(stored) > 0 {
			held[slot] = parseMark(stored).Next[int32(slot)]
		}
	})
	return held
}

// changelog writes the state of some slots. It implements storage.Changelog.
type changelog struct {
	pipeline *Pipeline
	producer *producer
	lost     context.Context
	slots    map[int]*slotLog
}

type slotLog struct {
	// The lock keeps the parts of a value together.
	sync.Mutex
	*mark
}

func (c *changelog) produce(record *kgo.Record) error {
	if err := c.producer.produce(c.lost, record); err != nil {
		return c.pipeline.classify(err)
	}
	return nil
}

// Append implements storage.Changelog.
func (c *changelog) Append(slot int, w storage.Write) (err error) {
	partition, letters := c.pipeline.lanes(slot)
	if w.OfLetter() {
		partition = letters
	}
	s := c.slots[slot]
	s.Lock()
	defer s.Unlock()
	encode(w, s.swapParts(w.Key, max(len(w.Value)-1, 0)/maxPart), func(key, value []byte) {
		if err == nil {
			err = c.produce(&kgo.Record{Topic: c.pipeline.changelog.name, Partition: partition, Key: key, Value: value})
		}
	})
	return err
}

func (c *changelog) commit(last func(context.Context, kafka.Transaction) error) error {
	ctx, cancel := context.WithTimeout(c.lost, requestTimeout)
	defer cancel()
	if err := c.producer.commit(ctx, last); err != nil {
		return c.pipeline.classify(err)
	}
	return nil
}

// Mark implements storage.Changelog.
func (c *changelog) Mark(slot int) []byte { return c.written(slot).encode() }

// written moves a slot's mark past the records that Kafka has taken.
func (c *changelog) written(slot int) *mark {
	s := c.slots[slot]
	state, letters := c.pipeline.lanes(slot)
	c.producer.mu.Lock()
	defer c.producer.mu.Unlock()
	for _, partition := range [...]int32{state, letters} {
		s.Next[partition] = max(s.Next[partition], c.producer.next[partition])
	}
	s.At = time.Now().Unix()
	return s.mark
}

// restore brings the copies of some slots up to date.
func (c *changelog) restore(ctx context.Context, store *storage.Store, slots []int, receipts []receipt, progress func(done, total int64)) (replicas []*storage.Replica, _ error) {
	c.slots = map[int]*slotLog{}
	copies := map[int32]*replica{}
	for _, slot := range slots {
		stored, err := store.Replica(c.pipeline.id, slot)
		if err != nil {
			return nil, err
		}
		r := &replica{stored, parseMark(stored.Mark), receipts[slot]}
		state, letters := c.pipeline.lanes(slot)
		copies[state], copies[letters], c.slots[slot] = r, r, &slotLog{mark: r.mark}
		replicas = append(replicas, stored)
	}
	return replicas, c.pipeline.replay(ctx, copies, true, progress)
}

// replica is a copy with its mark, and the receipt that it must reach.
type replica struct {
	*storage.Replica
	mark *mark
	due  receipt
}

// replay gives copies what they lack of their partitions, up to the present end.
func (p *Pipeline) replay(ctx context.Context, copies map[int32]*replica, awaitOpen bool, progress func(done, total int64)) error {
	began := time.Now().Unix()
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ends, err := p.cluster.ends(asking, p.changelog.name)
	if err != nil {
		return p.cluster.client.Classify(err, "look up topic %q", p.changelog.name)
	}
	for partition, r := range copies {
		// Deletes that it has missed may be gone. One offset more is only the marker of its own commit.
		stale := time.Since(time.Unix(r.mark.At, 0)) > tombstoneLife/2 && ends[partition] > r.mark.Next[partition]+1
		if stale || len(r.mark.Next) == 0 && r.Mark != nil {
			if *r.mark = *parseMark(nil); r.Mark != nil {
				err = errors.Join(err, r.Clear())
			}
		}
	}
	if err != nil {
		return err
	}

	wake := make(chan struct{}, 1)
	config := p.cluster.reading(p.changelog.name, wake)
	config.UntilEnd, config.AwaitOpen, config.Resume = true, awaitOpen, map[int32]connectors.Position{}
	config.Owns = func(partition int32) bool { return copies[partition] != nil }
	var done, total int64
	unfinished := map[int32]*assembler{}
	for partition, r := range copies {
		next := r.mark.Next[partition]
		if committed := max(next, r.due.Next[partition]); committed > ends[partition] {
			return p.cutShort(partition, ends[partition], committed)
		}
		if total, unfinished[partition] = total+ends[partition]-next, new(assembler); next == 0 {
			next = kafka.Oldest
		}
		config.Resume[partition] = connectors.Position{Offset: next, LeaderEpoch: -1}
	}
	source, err := openTopic(ctx, config)
	if err != nil {
		return err
	}
	defer source.Close()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stalled := time.AfterFunc(p.patience, func() {
		giveUp(connectors.Retryable(fmt.Errorf("the replay of topic %q stands still; if that lasts, look for a transaction that hangs with kafka-transactions find-hanging", p.changelog.name)))
	})
	defer stalled.Stop()
	err = drain(ctx, source, wake, giveUp, func(chunk *connectors.Chunk) (bool, error) {
		r, values := copies[chunk.Partition], unfinished[chunk.Partition]
		if values == nil {
			return false, nil
		}
		for i := range chunk.Records {
			if !isReadable(&chunk.Records[i]) {
				return false, unreadable(p.changelog.name, chunk.Partition, &chunk.Records[i])
			}
			if w, parts, complete := values.take(&chunk.Records[i]); complete {
				r.mark.swapParts(w.Key, parts)
				if err := r.Replay(w); err != nil {
					return false, err
				}
			}
		}
		if chunk.Supply == connectors.Finished {
			delete(unfinished, chunk.Partition)
		}
		if !values.inValue() {
			done += max(0, chunk.Next.Offset-r.mark.Next[chunk.Partition])
			r.mark.Next[chunk.Partition] = chunk.Next.Offset
		}
		if len(chunk.Records) > 0 {
			progress(min(done, total), total)
			stalled.Reset(p.patience)
		}
		return len(unfinished) == 0, r.Save(r.mark.encode())
	})
	for partition, r := range copies {
		if end, committed := r.mark.Next[partition], r.due.Next[partition]; err == nil && end < committed {
			err = p.cutShort(partition, end, committed)
		} else if err == nil {
			r.mark.At = began
			err = r.Save(r.mark.encode())
		}
	}
	return err
}

// cutShort is retryable, since a leader that has been deposed may give an old end.
func (p *Pipeline) cutShort(partition int32, end, committed int64) error {
	return connectors.Retryable(fmt.Errorf("topic %q partition %d ends at offset %d, and state was committed up to %d; if that lasts, Kafka has lost it, so reset the pipeline",
		p.changelog.name, partition, end, committed))
}

// Letters copies the dead letters of every slot to this machine, as far as it lacks them.
// One goroutine at a time may call it for a pipeline.
func (p *Pipeline) Letters(ctx context.Context, store *storage.Store) (letters []storage.Letters, _ error) {
	copies := map[int32]*replica{}
	for slot := range p.slots {
		_, partition := p.lanes(slot)
		stored, err := store.Replica(p.id, int(partition))
		if err != nil {
			return nil, err
		}
		copies[partition], letters = &replica{Replica: stored, mark: parseMark(stored.Mark)}, append(letters, stored.Letters())
	}
	return letters, p.replay(ctx, copies, false, func(_, _ int64) {})
}

// Seed has fill give every slot its first state, before any worker has joined.
func (p *Pipeline) Seed(ctx context.Context, store *storage.Store, fill func(*storage.Slots) error) error {
	all := make([]int, p.slots)
	for slot := range all {
		all[slot] = slot
	}
	log, err := p.takeOver(ctx, ctx, all)
	if err != nil {
		return err
	}
	defer log.producer.Close()
	replicas, err := log.restore(ctx, store, all, make([]receipt, p.slots), func(_, _ int64) {})
	if err != nil {
		return err
	}
	slots, err := storage.OpenSlots(replicas, seeding{log})
	if err != nil {
		return err
	}
	return errors.Join(fill(slots), slots.Close())
}

// seeding is a changelog outside any group.
type seeding struct{ *changelog }

func (s seeding) Commit() error { return s.commit(nil) }
