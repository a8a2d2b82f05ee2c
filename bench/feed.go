package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// feed is the content of one topic, or of a file for each partition.
type feed struct {
	name       string // equal names mean equal content
	source     string // what the SQL calls it
	rows       int
	partitions int
	inFiles    bool
	sent       func(i int) time.Time // the record's timestamp, which never falls
	record     func(i int) (key, value []byte)
	// partitionKey keeps the records of a key in one partition. Without it they are spread at random.
	partitionKey func(i int) int
}

func (f feed) partitionOf(i int) int {
	if f.partitionKey != nil {
		i = f.partitionKey(i)
	}
	r := diceFor(forPartition, i)
	return r.below(f.partitions)
}

// endOffsets gives the offset at which each partition ends once all is produced.
func (f feed) endOffsets() []int {
	ends := make([]int, f.partitions)
	for i := range f.rows {
		ends[f.partitionOf(i)]++
	}
	return ends
}

func (f feed) asFiles() feed {
	f.name, f.inFiles = f.name+"_files", true
	return f
}

// writeFiles makes the folder dir, with a file of lines for each partition.
func (f feed) writeFiles(dir string) (err error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	writers := make([]*bufio.Writer, f.partitions)
	for p := range writers {
		file, createErr := os.Create(filepath.Join(dir, fmt.Sprintf("%d.jsonl", p)))
		if createErr != nil {
			return createErr
		}
		writers[p] = bufio.NewWriterSize(file, 1<<20)
		// Synced now, so that the writing does not fall in a measurement.
		defer func() { err = errors.Join(err, writers[p].Flush(), file.Sync(), file.Close()) }()
	}
	for i := range f.rows {
		_, value := f.record(i)
		if _, err := writers[f.partitionOf(i)].Write(append(value, '\n')); err != nil {
			return err
		}
	}
	return nil
}

// dice gives the random choices of one row.
type dice struct{ rand.PCG }

// Each use of an index has its own sequence of choices.
const (
	forLog = iota + 1
	forUser
	forRepeat
	forPartition
	forReply
	forOrder
	forCustomer
	forProbe
)

func diceFor(use uint64, index int) (d dice) {
	d.Seed(use, uint64(index)*0x9e3779b97f4a7c15)
	return d
}

func (d *dice) below(n int) int            { return int(d.Uint64() % uint64(n)) }
func (d *dice) pick(from ...string) string { return from[d.below(len(from))] }
