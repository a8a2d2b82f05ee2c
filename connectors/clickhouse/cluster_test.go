package clickhouse

import (
	"strings"
	"testing"
	"time"

	"braid/column"
	"braid/connectors"
	"braid/internal/localch"
)

func TestCluster(t *testing.T) {
	servers := localch.Replicas(t, 2)
	const replicated = "CREATE TABLE @.t (n Int64) ENGINE = ReplicatedMergeTree('/@/shard', '{replica}') ORDER BY n"
	// pair defines table t on both servers, under one database name.
	pair := func(t *testing.T, second string) (a, b *fixture) {
		a, b = newFixtureOn(t, servers[0], bigint, replicated), newFixtureOn(t, servers[1], bigint)
		b.cfg.Database = a.cfg.Database
		b.query("CREATE DATABASE @")
		b.query(second)
		a.cfg.URL = hosts(a.proxy, b.proxy)
		return a, b
	}

	t.Run("a replicated table's window", func(t *testing.T) {
		f := newFixtureOn(t, servers[0], bigint, replicated+" SETTINGS replicated_deduplication_window = 2")
		f.wantRefusal("remembers only 2 inserts", "MODIFY SETTING replicated_deduplication_window")
	})

	t.Run("a read-only replica is left for the next", func(t *testing.T) {
		a, _ := pair(t, replicated)
		s := a.open()
		if s.memory < time.Hour {
			t.Errorf("the table remembers for %v", s.memory)
		}
		block, _ := a.seal(s, "1")
		for _, next := range []int{1, 0} {
			a.wantError(s.Deliver(t.Context(), block), connectors.ErrRetryable, "read-only")
			if s.client.host != s.client.hosts[next] {
				t.Errorf("the next host is not number %d", next)
			}
		}
	})

	t.Run("hosts of different shards", func(t *testing.T) {
		a, b := pair(t, strings.Replace(replicated, "shard", "other", 1))
		a.wantRefusal("not replicas of each other")
		b.proxy.Down(true)
		s := a.open()
		b.proxy.Down(false)
		block, _ := a.seal(s, "1")
		a.proxy.Down(true)
		a.wantError(s.Deliver(t.Context(), block), connectors.ErrRetryable)
		a.wantError(s.Deliver(t.Context(), block), nil, "not replicas of each other")
	})

	t.Run("a Distributed table", func(t *testing.T) {
		f := newFixtureOn(t, servers[0], bigint, "CREATE TABLE @.local (n Int64) ENGINE = MergeTree ORDER BY n",
			"CREATE MATERIALIZED VIEW @.v"+mergeTree+" AS SELECT count() AS rows FROM @.local",
			"CREATE TABLE @.t AS @.local ENGINE = Distributed(two_shards, @, local, rand())")
		f.wantRefusal("sharded by rand()", "shards 1 and 2")
		f.query("CREATE OR REPLACE TABLE @.t AS @.local ENGINE = Distributed('{cluster}', @, local, n)")
		f.wantRefusal("has no deduplication window", "`local` ON CLUSTER 'one_shard' MODIFY SETTING")
		f.query("ALTER TABLE @.local MODIFY SETTING non_replicated_deduplication_window = 100")
		s := f.open()
		block, _ := f.seal(s, "1", "2", "3")
		f.proxy.LoseReplies(1)
		f.wantError(s.Deliver(t.Context(), block), connectors.ErrRetryable)
		f.deliver(s, block)
		f.want("SELECT (SELECT count() FROM @.local), sum(rows) FROM @.v", "3\t3")
	})
}

func TestShardingOnWrittenOutMetadata(t *testing.T) {
	shards := []replica{{Shard: 1, Host: "a"}, {Shard: 2, Host: "b"}}
	mirrors := []replica{{Shard: 1, Host: "a"}, {Shard: 1, Host: "b"}}
	replicas := []replica{{Shard: 1, Host: "a", InternalReplication: 1}, {Shard: 1, Host: "b", InternalReplication: 1}}
	columns := []tableColumn{{Name: "n", Type: "Int64"}, {Name: "at", Type: "DateTime", DefaultKind: "DEFAULT", Default: "now()"}}
	for _, c := range []struct {
		args         string
		cluster      []replica
		engine, want string
	}{
		{"'c', 'db', 'local', cityHash64(n, 'rand()'), 'policy'", shards, "MergeTree", ""},
		{"'c', 'db', 'local', n + rand()", shards, "MergeTree", "sharded by rand()"},
		{"'c', 'db', 'local', toUInt32(at)", shards, "MergeTree", `sharded by the default of column "at"`},
		{"'c', 'db', 'local'", shards, "MergeTree", "no sharding key"},
		{"'c', '', 'local', n", shards, "MergeTree", "name the database"},
		{"'c', 'db', 'local', n", shards, "Log", "engine Log"},
		{"'c', 'db', 'local', n", nil, "MergeTree", "not in system.clusters"},
		{"'c', 'db', 'local', rand()", mirrors, "MergeTree", ""},
		{"'c', 'db', 'local'", replicas, "MergeTree", "sets internal_replication"},
		{"'c', 'db', 'local'", replicas, "ReplicatedMergeTree", ""},
	} {
		front := &table{EngineFull: "Distributed(" + c.args + ") SETTINGS fsync_after_insert = 0", columns: columns}
		m, err := front.mapColumns([]column.Field{{Name: "n", Type: bigint}})
		if err != nil {
			t.Fatal(err)
		}
		a := audit{defaults: map[string]string{plainWindow: "100", replicatedWindow: "100", replicatedSeconds: "3600"}}
		if a.checkSharding(front, front.distribution(), c.cluster, m) {
			a.checkShards(front, []*table{{Engine: c.engine, columns: columns}}, m)
		}
		if err := a.err(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s over %s: got %v, want %q", c.args, c.engine, err, c.want)
		}
	}
}
