package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"braid/internal/localpostgres"
)

// ledger is a table of orders in PostgreSQL. Its rows are read as a snapshot, or else as the log
// of the transactions that made them.
type ledger struct {
	rows  int
	inLog bool
}

// Each transaction of the log inserts 40 orders. It then ships 8 of the last one's, and deletes 2.
const inserts, updates, deletes = 40, 8, 2

func (d dataset) postgres(s sizes) (all []workload) {
	for _, v := range []struct {
		name string
		ledger
		memory int64
		peers  []string
	}{
		{"snapshot", ledger{rows: d.logs}, 0, []string{debeziumName}},
		{"log", ledger{rows: d.logs / (inserts + updates + deletes) * inserts, inLog: true}, 0, []string{debeziumName}},
		{"large", ledger{rows: s.snapshotRows}, s.largeMemory, nil},
	} {
		all = append(all, workload{name: "postgres/" + v.name, query: "postgres", ledger: &v.ledger, memory: v.memory, peers: v.peers,
			columns: "id, customer_id, toUnixTimestamp64Milli(placed), status, toInt64(total * 100), note", changing: true,
			want: sync.OnceValue(v.orders), measure: braid.readLedger})
	}
	return all
}

// changes counts what an engine reads.
func (l ledger) changes() int {
	if !l.inLog {
		return l.rows
	}
	return l.rows + (l.rows/inserts-1)*(updates+deletes)
}

const (
	ordersTable = `CREATE TABLE %s (id bigint PRIMARY KEY, customer_id integer NOT NULL, placed timestamptz NOT NULL,
		status text NOT NULL, total numeric(12,2) NOT NULL, note text)`
	// ordersBetween takes the table, and the first and last id.
	ordersBetween = `INSERT INTO %s SELECT id, id * 7919 %% 100000, timestamptz '2026-01-01Z' + id * interval '1 millisecond', 'placed',
		id * 31 %% 100000 / 100.0, 'Leave parcel ' || id || ' with the neighbour at number ' || id * 13 %% 997 || ' if nobody is in'
		FROM generate_series(%s::bigint, %s) id`
)

// orders is what the table has in the end.
func (l ledger) orders() digest {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	return digestOf(l.rows, func(g *digest, id int) {
		status, changed := "placed", l.inLog && id < l.rows-inserts
		if changed && id%inserts < updates {
			status = "shipped"
		} else if changed && id%inserts < updates+deletes {
			return
		}
		g.add("%d|%d|%d|%s|%d|Leave parcel %[1]d with the neighbour at number %[6]d if nobody is in",
			id, id*7919%100_000, start+int64(id), status, id*31%100_000, id*13%997)
	})
}

// table is shared by the snapshots of one size. A log has its own, since each run needs a new slot.
func (j job) table() string {
	if j.ledger.inLog {
		return j.id
	}
	return fmt.Sprint("orders_", j.ledger.rows)
}

// createLedger makes a job's table, which is empty for a log.
func (r *rig) createLedger(ctx context.Context, j *job) (err error) {
	if r.postgres == nil {
		r.postgres, err = localpostgres.Start(ctx, "shared_buffers=512MB", "max_wal_size=8GB", "autovacuum=off")
		if err != nil {
			return err
		}
	}
	j.postgres = r.postgres
	if r.filled[j.table()] {
		return nil
	}
	r.filled[j.table()] = true
	sql := fmt.Sprintf(ordersTable, j.table())
	if !j.ledger.inLog {
		log.Printf("inserting %d rows into %s", j.ledger.rows, j.table())
		sql += fmt.Sprintf("; "+ordersBetween+"; VACUUM (FREEZE, ANALYZE) %[1]s; CHECKPOINT", j.table(), "0", fmt.Sprint(j.ledger.rows-1))
	}
	_, err = r.postgres.Query(ctx, sql)
	return err
}

// writeLog runs the transactions, while no engine reads.
func (j job) writeLog(ctx context.Context) error {
	insert := fmt.Sprintf(ordersBetween, j.table(), "n", fmt.Sprint("n + ", inserts-1))
	_, err := j.postgres.Query(ctx, fmt.Sprintf(`SET enable_seqscan = off; SET synchronous_commit = off; DO $$ BEGIN
		FOR n IN 0..%[2]d - 1 BY %[3]d LOOP
			%[6]s;
			UPDATE %[1]s SET status = 'shipped' WHERE id >= n - %[3]d AND id < n - %[3]d + %[4]d;
			DELETE FROM %[1]s WHERE id >= n - %[3]d + %[4]d AND id < n - %[3]d + %[4]d + %[5]d;
			COMMIT;
		END LOOP; END $$; CHECKPOINT`, j.table(), j.ledger.rows, inserts, updates, deletes, insert))
	return err
}

// onLedger measures a run. For a log, begin first gives the engine its slot. No slot outlasts the
// run, or it would keep the logs of all later ones.
func (j job) onLedger(ctx context.Context, begin func() error, run func() (figures, error)) (f figures, err error) {
	if j.ledger.inLog {
		err = begin()
		if err == nil {
			err = j.writeLog(ctx)
		}
	}
	if err == nil {
		f, err = run()
	}
	cleanUp := `SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots WHERE active;
		SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;`
	if j.ledger.inLog {
		cleanUp += "DROP TABLE " + j.table()
	}
	_, errCleanUp := j.postgres.Query(context.WithoutCancel(ctx), cleanUp)
	return f, errors.Join(err, errCleanUp)
}

func (b braid) readLedger(ctx context.Context, j job) (figures, error) {
	begin := func() error {
		p, err := j.start(ctx, b)
		if err == nil {
			_, err = p.wait()
		}
		return err
	}
	return j.onLedger(ctx, begin, func() (figures, error) { return b.runChecked(ctx, j, nil) })
}

// debezium runs debezium/Peer.java.
type debezium struct{ peer }

func (d debezium) command(j job) ([]string, error) {
	settings, err := files.ReadFile("debezium/debezium.properties")
	if err != nil {
		return nil, err
	}
	mode := "initial"
	if j.ledger.inLog {
		mode = "no_data"
	}
	path := filepath.Join(j.dir, "debezium.properties")
	settings = fmt.Appendf(settings, "\nname=%s\ntopic.prefix=%[1]s\nslot.name=%[1]s\npublication.name=%[1]s\ntable.include.list=public.%s\nsnapshot.mode=%s\n", j.id, j.table(), mode)
	settings = fmt.Appendf(settings, "database.hostname=127.0.0.1\ndatabase.port=%d\ndatabase.user=%s\ndatabase.dbname=%s\noffset.storage.file.filename=%s\n",
		j.postgres.Port, localpostgres.User, localpostgres.Database, filepath.Join(j.dir, "offsets"))
	return d.java(j.dir, path), os.WriteFile(path, settings, 0o644)
}

func (d debezium) run(ctx context.Context, j job) (figures, error) {
	begin := func() error {
		_, err := j.postgres.Query(ctx, fmt.Sprintf("CREATE PUBLICATION %s FOR TABLE %s; SELECT pg_create_logical_replication_slot('%[1]s', 'pgoutput')", j.id, j.table()))
		return err
	}
	return j.onLedger(ctx, begin, func() (figures, error) { return d.follow(ctx, d, j) })
}
