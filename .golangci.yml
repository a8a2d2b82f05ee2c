version: "2"

run:
  build-tags: [invariants, clockjump]
  allow-serial-runners: true

linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # The import rules of docs/architecture.md. In each rule the longer prefix
      # wins, so "allow" lists the only parts of braid that a folder may import.
      rules:
        column:
          files: ["${base-path}/column/**", "!$test"]
          list-mode: lax
          allow: [braid/column]
          deny: &braid [{pkg: braid/, desc: see the import rules in docs/architecture.md}]
        parser:
          files: ["${base-path}/parser/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/internal/lists, braid/parser]
          deny: *braid
        planner:
          files: ["${base-path}/planner/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/connectors, braid/internal/lists, braid/parser, braid/planner]
          deny: *braid
        layout:
          files: ["${base-path}/planner/layout/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/internal/lists, braid/parser, braid/planner/plan, braid/planner/typing]
          deny: *braid
        typing:
          files: ["${base-path}/planner/typing/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/internal/lists, braid/parser, braid/planner/plan]
          deny: *braid
        plan:
          files: ["${base-path}/planner/plan/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/connectors$, braid/internal/lists, braid/parser]
          deny: *braid
        storage:
          files: ["${base-path}/storage/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/internal/lists]
          deny: *braid
        exec:
          files: ["${base-path}/exec/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/exec, braid/internal/counter, braid/internal/lists, braid/planner, braid/storage]
          deny: *braid
        exec-leaves:
          files: ["${base-path}/exec/feed/**", "${base-path}/exec/invariants/**", "${base-path}/exec/nanos/**", "${base-path}/exec/rules/**", "${base-path}/exec/sortkey/**", "${base-path}/exec/tuple/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/exec/nanos, braid/planner/plan, braid/storage]
          deny: *braid
        exec-state:
          files: ["${base-path}/exec/state/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/exec/nanos, braid/exec/tuple, braid/planner/plan, braid/exec/invariants, braid/storage]
          deny: *braid
        exec-accumulate:
          files: ["${base-path}/exec/accumulate/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/exec/sortkey, braid/exec/state, braid/exec/tuple, braid/planner/plan, braid/storage]
          deny: *braid
        exec-timing:
          files: ["${base-path}/exec/timing/**", "!$test"]
          list-mode: lax
          allow: [braid/exec/feed, braid/exec/nanos, braid/exec/rules, braid/planner/plan]
          deny: *braid
        exec-cdc:
          files: ["${base-path}/exec/cdc/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/exec/nanos, braid/exec/tuple, braid/planner/plan, braid/exec/feed, braid/exec/state, braid/exec/timing, braid/storage]
          deny: *braid
        exec-shuffle:
          files: ["${base-path}/exec/shuffle/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/exec/nanos, braid/exec/tuple, braid/planner/plan, braid/exec/cdc, braid/exec/timing, braid/storage]
          deny: *braid
        exec-operator:
          files: ["${base-path}/exec/operator/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/exec/nanos, braid/exec/tuple, braid/planner/plan, braid/exec/accumulate, braid/exec/sortkey, braid/exec/expr, braid/exec/operator$, braid/exec/rules, braid/exec/state, braid/exec/timing, braid/internal/counter, braid/storage]
          deny: *braid
        connectors:
          files: ["${base-path}/connectors/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/connectors, braid/internal/lists, braid/parser]
          deny: *braid
        cluster:
          files: ["${base-path}/cluster/**", "!$test"]
          list-mode: lax
          allow: [braid/connectors, braid/storage]
          deny: *braid
        api:
          files: ["${base-path}/api/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/internal/lists]
          deny: *braid
        engine:
          files: ["${base-path}/engine/**", "!${base-path}/engine/internal/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/cluster, braid/column, braid/connectors, braid/engine, braid/exec, braid/internal/counter, braid/internal/lists, braid/parser, braid/planner, braid/storage]
          deny: *braid
        pipeline:
          files: ["${base-path}/engine/pipeline/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/connectors, braid/engine/connect, braid/engine/letters, braid/engine/status, braid/exec, braid/parser, braid/planner/plan, braid/storage]
          deny: *braid
        status:
          files: ["${base-path}/engine/status/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/connectors, braid/engine/connect, braid/exec, braid/internal/counter, braid/internal/lists, braid/parser, braid/planner/plan, braid/storage]
          deny: *braid
        letters:
          files: ["${base-path}/engine/letters/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/connectors, braid/internal/lists, braid/planner/plan, braid/storage]
          deny: *braid
        catalog:
          files: ["${base-path}/engine/catalog/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/exec, braid/parser, braid/planner, braid/storage]
          deny: *braid
        backup:
          files: ["${base-path}/engine/backup/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/connectors, braid/engine/catalog, braid/engine/connect, braid/engine/status, braid/exec, braid/parser, braid/planner/plan, braid/storage]
          deny: *braid
        reconcile:
          files: ["${base-path}/engine/reconcile/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/connectors, braid/engine/backup, braid/engine/catalog, braid/engine/connect, braid/engine/letters, braid/engine/pipeline, braid/engine/status, braid/exec, braid/internal/lists, braid/parser, braid/planner, braid/storage]
          deny: *braid
        worker:
          files: ["${base-path}/engine/worker/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/cluster, braid/connectors, braid/engine/backup, braid/engine/catalog, braid/engine/connect, braid/engine/letters, braid/engine/pipeline, braid/engine/reconcile, braid/engine/status, braid/exec, braid/internal/counter, braid/internal/lists, braid/parser, braid/planner, braid/storage]
          deny: *braid
        repair:
          files: ["${base-path}/engine/repair/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/connectors, braid/engine/catalog, braid/engine/connect, braid/engine/pipeline, braid/engine/reconcile, braid/engine/status, braid/exec, braid/internal/lists, braid/parser, braid/planner/plan, braid/storage]
          deny: *braid
        rebuild:
          files: ["${base-path}/engine/rebuild/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/connectors, braid/engine/catalog, braid/engine/connect, braid/engine/reconcile, braid/engine/status, braid/planner/plan]
          deny: *braid
        simulate:
          files: ["${base-path}/engine/simulate/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/connectors, braid/engine/catalog, braid/engine/connect, braid/engine/letters, braid/engine/pipeline, braid/exec, braid/internal/lists, braid/parser, braid/planner/plan, braid/storage]
          deny: *braid
        only-worker-knows-cluster:
          files: ["${base-path}/engine/**", "!${base-path}/engine/worker/**", "!$test"]
          list-mode: lax
          deny: [{pkg: braid/cluster, desc: only engine/worker knows a cluster}]
        project:
          files: ["${base-path}/project/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/connectors$, braid/connectors/format/formats, braid/internal/lists, braid/parser, braid/planner]
          deny: *braid
        ways-in:
          files: ["${base-path}/repl/**", "${base-path}/server/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/connectors$, braid/connectors/builtin, braid/internal/counter, braid/internal/lists, braid/internal/terminal, braid/parser, braid/planner, braid/repl, braid/server]
          deny: *braid
        registry:
          files: ["!${base-path}/connectors/builtin/**", "!${base-path}/cluster/**", "!${base-path}/bench/**", "!${base-path}/internal/demo/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: braid/connectors/kafka, desc: &registry go by the traits and abilities in package connectors}
            - {pkg: braid/connectors/clickhouse, desc: *registry}
            - {pkg: braid/connectors/postgres, desc: *registry}
            - {pkg: braid/connectors/file, desc: *registry}
            - {pkg: braid/connectors/stdout, desc: *registry}
            - {pkg: braid/connectors/deadletters, desc: *registry}
        connect:
          files: ["${base-path}/engine/connect/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/connectors, braid/internal/lists, braid/parser, braid/planner]
          deny: *braid
        column-leaves:
          files: ["${base-path}/column/address/**", "${base-path}/column/jsonscan/**", "!$test"]
          list-mode: lax
          deny: *braid
        pebble:
          files: ["!${base-path}/storage/**", "!${base-path}/exec/operator/operatortest/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cockroachdb/pebble, desc: only storage knows Pebble}]
        tidb:
          files: ["!${base-path}/parser/**"]
          list-mode: lax
          deny: [{pkg: github.com/pingcap, desc: only parser knows the TiDB parser}]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [braid]
