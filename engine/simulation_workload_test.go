package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/storage"
)

// workload is a pipeline, its records and what must come of them.
type workload struct {
	sql      string
	features []string
	topics   map[string][][]arrival
	records  int
	// The first process begins at start, and by end every record has arrived.
	start, end time.Time
	// checkRows is nil where the rows must be those of a run with no fault.
	checkRows func(rows []string, status api.Pipeline) error
	// bad lists the records that cannot be decoded. Others are rejected only if someLate.
	bad                     []string
	someLate, copiesLetters bool
}

type arrival struct {
	connectors.Record
	at time.Time
}

var (
	backfillStart = rigStart.Add(48 * time.Hour)

	formNames     = [forms]string{"window join", "tumbling join", "LATEST join", "versioned table", "current table"}
	workloadNames = []string{"no join", "outer join", "deduplication", "deduplicated join", "late rows", "eviction", "changing result", "live", "backfill"}
)

func randomWorkload(random *rand.Rand) *workload {
	w := &workload{topics: map[string][][]arrival{}, start: rigStart, copiesLetters: random.IntN(3) == 0}
	options := fmt.Sprintf("shards = %d, batch_rows = %d, flush_interval = '%d seconds'",
		pick(random, 1, 1, 1, 2, 2, 5, 16), pick(random, 7, 100, 100_000), pick(random, 1, 5, 20))
	if w.copiesLetters {
		options += ", dead_letters = 'clickhouse.rejected'"
	}
	pick(random, w.joins, w.joins, w.joins, w.joins, w.joins, w.tableJoins, w.tableJoins, w.lateRows, w.evictedRows, w.deduplicatedJoin)(random, options)
	pace := "live"
	if random.IntN(2) == 0 {
		w.start, pace = backfillStart, "backfill"
	}
	w.features = append(w.features, pace)
	return w
}

// produce adds a record that arrives at a time, and now and then a bad one before it.
func (w *workload) produce(random *rand.Rand, topic string, partition int, at time.Time, record connectors.Record) {
	add := func(record connectors.Record) {
		feed := &w.topics[topic][partition]
		record.Offset = int64(len(*feed))
		*feed, w.records = append(*feed, arrival{record, at}), w.records+1
	}
	if random.IntN(40) == 0 {
		w.bad = append(w.bad, letterName(topic, int32(partition), int64(len(w.topics[topic][partition]))))
		add(connectors.Record{Time: record.Time, Value: []byte(pick(random, "not JSON", `{"id":1`, `{"id":"one"}`))})
	}
	if add(record); at.After(w.end) {
		w.end = at
	}
}

func letterName(topic string, partition int32, offset int64) string {
	return fmt.Sprintf("%s/%d@%d", topic, partition, offset)
}

// use takes the query and the records of a model.
func (w *workload) use(random *rand.Rand, q *modelQuery, options string) {
	w.sql = q.sql(pick(random, "INT", "STRING"), options)
	for i, input := range q.inputs {
		for feature, has := range map[string]bool{
			"no join": len(q.inputs) == 1, formNames[input.form]: i > 0,
			"outer join": i > 0 && (input.keepLeft || input.keepRight), "deduplication": input.deduplicate > 0,
		} {
			if has {
				w.features = append(w.features, feature)
			}
		}
		if w.topics[input.topic] != nil {
			continue
		}
		w.topics[input.topic] = make([][]arrival, 4)
		for _, r := range q.topics[input.topic] {
			stamp := rigStart.Add(time.Duration(r.arrival) * time.Millisecond)
			at := stamp
			// What a current table gives depends on when it is read, so it is there first.
			if input.form == currentForm {
				at = rigStart
			}
			w.produce(random, input.topic, r.partition, at, connectors.Record{Value: r.json(), Time: stamp.UnixMilli()})
		}
	}
}

func (w *workload) joins(random *rand.Rand, options string) {
	q := randomQuery(random, false)
	w.use(random, q, options)
	w.checkRows = func(rows []string, _ api.Pipeline) error { return difference("rows", q.run(), rows) }
}

// lateRows has no one right result, but a row that every join keeps must come out.
func (w *workload) lateRows(random *rand.Rand, options string) {
	q, keepAll := randomQuery(random, true), random.IntN(2) == 0
	q.filtered, q.inputs[0].deduplicate = -1, 0
	for i := range q.inputs {
		q.inputs[i].keepLeft = q.inputs[i].keepLeft || keepAll
	}
	w.use(random, q, options)
	w.features, w.someLate = append(w.features, "late rows"), true
	w.checkRows = func(rows []string, _ api.Pipeline) error { return checkNoneVanished(q, rows, keepAll) }
}

// evictedRows holds eviction to the same, and an inner join of streams to writing no pair
// that the model lacks.
func (w *workload) evictedRows(random *rand.Rand, options string) {
	q, keepAll := randomQuery(random, false), random.IntN(2) == 0
	q.filtered, q.inputs[0].deduplicate = -1, 0
	inner := !keepAll
	for i := range q.inputs {
		input := &q.inputs[i]
		input.keepLeft = keepAll
		inner = inner && !input.keepRight && input.deduplicate == 0 && input.form <= tumblingForm
	}
	w.use(random, q, options+fmt.Sprintf(", max_state = '%d B', on_state_limit = 'evict'", pick(random, 100, 1000, 5000)))
	w.features = append(w.features, "eviction")
	w.checkRows = func(rows []string, status api.Pipeline) error {
		evicted := slices.ContainsFunc(status.Stages, func(s api.Stage) bool { return s.Evicted > 0 })
		if err := difference("rows", q.run(), rows); !evicted || inner && errors.Is(err, errSurplusRows) {
			return err
		}
		return checkNoneVanished(q, rows, keepAll)
	}
}

func checkNoneVanished(q *modelQuery, rows []string, keepAll bool) error {
	rows = slices.Sorted(slices.Values(rows))
	for _, record := range q.topics["t0"] {
		prefix := fmt.Sprintf(`{"id0":%d,`, record.id)
		if i, _ := slices.BinarySearch(rows, prefix); keepAll && (i == len(rows) || !strings.HasPrefix(rows[i], prefix)) {
			return fmt.Errorf("%w: none has record %d", errMissingRows, record.id)
		}
	}
	return difference("rows", slices.Compact(slices.Clone(rows)), rows)
}

// deduplicatedJoin has no model, since which copy is first among a join's rows is ours to
// say. Whatever it is, a run with no fault and all records at hand must agree.
func (w *workload) deduplicatedJoin(random *rand.Rand, options string) {
	q := randomQuery(random, false)
	for len(q.inputs) == 1 || q.inputs[1].form == currentForm {
		q = randomQuery(random, false)
	}
	q.deduplicateResult = true
	w.use(random, q, options)
	w.features = append(w.features, "deduplicated join")
}

func (w *workload) tableJoins(random *rand.Rand, options string) {
	c := newTableJoinCase(random, options)
	w.sql, w.features = c.sql, append(w.features, "changing result")
	read := map[string]bool{"t0": true}
	for _, j := range c.joins {
		read[fmt.Sprint("t", j.table)] = true
	}
	for topic := range read {
		w.topics[topic] = make([][]arrival, 2)
	}
	// Only a long history has a journal written anew.
	at, count := rigStart, random.IntN(pick(random, 50, 400, 400, 400, 8000))
	for range count {
		at = at.Add(time.Duration(1+random.IntN(1+100_000/count)) * time.Millisecond)
		if topic, record := c.randomChange(random); read[topic] {
			record.Time = at.UnixMilli()
			w.produce(random, topic, random.IntN(2), at, record)
		}
	}
	w.checkRows = func(rows []string, _ api.Pipeline) error {
		log := changeLog{current: map[string]string{}}
		if err := log.apply(rows); err != nil {
			return err
		}
		return difference("rows", c.nestedLoops(), slices.Collect(maps.Values(log.current)))
	}
}

// checkLetters wants one letter for each bad record, and one copy of each letter.
func (w *workload) checkLetters(letters []storage.DeadLetter, copies []string) error {
	var stored, copied []string
	for _, letter := range letters {
		stored = append(stored, letterName(letter.Source, letter.Partition, letter.Offset))
	}
	for _, row := range copies {
		var letter struct {
			Source    string
			Partition int32
			Offset    int64
		}
		if err := json.Unmarshal([]byte(row), &letter); err != nil {
			return err
		}
		copied = append(copied, letterName(letter.Source, letter.Partition, letter.Offset))
	}
	var ofCopies error
	if w.copiesLetters {
		ofCopies = difference("copies of dead letters", stored, copied)
	}
	if w.someLate {
		stored = slices.DeleteFunc(stored, func(name string) bool { return !slices.Contains(w.bad, name) })
	}
	return errors.Join(ofCopies, difference("dead letters", w.bad, stored))
}

// checkCounts compares the last counts with what the topics and the target have.
func (w *workload) checkCounts(status api.Pipeline, rows int) error {
	for _, source := range status.Sources {
		records := len(slices.Concat(w.topics[source.Name]...))
		if source.Read != int64(records) || source.Late != 0 && !w.someLate {
			return fmt.Errorf("%s has %d records, but %d were read and %d late", source.Name, records, source.Read, source.Late)
		}
	}
	if target := status.Target; target.Written != int64(rows) || target.OutboxRows != 0 {
		return fmt.Errorf("the target has %d rows, but %d were written and %d are in the outbox", rows, target.Written, target.OutboxRows)
	}
	return imbalance(status)
}

var (
	errMissingRows = errors.New("rows are missing")
	errSurplusRows = errors.New("rows are repeated or wrong")
)

// difference compares two bags.
func difference(what string, want, got []string) error {
	balance := map[string]int{}
	for _, row := range got {
		balance[row]++
	}
	var missing, surplus []string
	for _, row := range want {
		if balance[row]--; balance[row] < 0 {
			missing = append(missing, row)
		}
	}
	for _, row := range got {
		if balance[row]--; balance[row] >= 0 {
			surplus = append(surplus, row)
		}
	}
	describe := func(symptom error, rows []string) error {
		if len(rows) == 0 {
			return nil
		}
		return fmt.Errorf("%w: %d, among %d %s, such as %s", symptom, len(rows), len(want), what, rows[:min(len(rows), 3)])
	}
	return errors.Join(describe(errMissingRows, missing), describe(errSurplusRows, surplus))
}
