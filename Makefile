# Downloads are kept where the Go code keeps them: in os.UserCacheDir, unless BRAID_CACHE is set.
ifeq ($(shell uname -s),Darwin)
USER_CACHE := $(HOME)/Library/Caches
else
USER_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
endif
CACHE := $(abspath $(or $(BRAID_CACHE),$(USER_CACHE)/braid))

# The tests start the static binary, and share its build.
export CGO_ENABLED := 0

LINTER_VERSION := 2.12.2
LINTER := $(CACHE)/golangci-lint-$(LINTER_VERSION)

# The linter's cache holds absolute paths, so a shared one reports another checkout's files.
LINTER_CACHE = $(CACHE)/golangci-lint-cache/$(firstword $(shell pwd -P | cksum))

TYPESCRIPT_VERSION := 7.1.2
TYPESCRIPT := $(CACHE)/typescript-$(TYPESCRIPT_VERSION)

# Most tests that run side by side wait for servers, so more do than there are cores.
PARALLEL := 4

# What has goroutines of its own is tested a second time, under the race detector and with the
# costly checks of the invariants tag. Pebble's tag spares a build of zstd in C. The tests that
# are left out take long, and run nothing at once that the others do not.
RACE := -race -vet=off -timeout 20m -tags 'invariants pebblegozstd' \
	-skip 'AtAndPast|GiveDiskSpaceBack|CanFail|NeedsEveryRule|FuzzStoredState|WithinMemory|LoadsNoMore|Apache|/apache|//apache'
# Optimizing takes longer than it saves, except where the tests spend their time.
RACE += -gcflags='all=-dwarf=false -N -l' \
	$(patsubst %,-gcflags=%=-dwarf=false,std braid/... github.com/cockroachdb/... github.com/klauspost/...)
RACE_PACKAGES := ./exec ./exec/state ./storage ./server ./connectors/kafka ./cluster ./engine/worker
RACE_SEEDS := 20

# What each target has scripts/setup install, if it is missing.
DEMO_NEEDS := clickhouse
TEST_NEEDS := $(DEMO_NEEDS) java maven kcat
SLOW_NEEDS := $(TEST_NEEDS) zookeeper cc chromium npm venv postgres

# A test is slow if its name begins with TestSlow_. make test runs all the others.
SLOW := ^TestSlow_
SLOW_PACKAGES = $(sort $(dir $(shell grep -rl --include='*_test.go' '^func TestSlow' .)))
# These packages' tests run again on each of these versions of ClickHouse.
VERSION_PACKAGES := ./connectors/clickhouse
OTHER_CLICKHOUSES := 24.8 26.7

GO_TEST := go test -vet=off -timeout 20m -parallel $(PARALLEL)

# On a bare machine, compiling is half of the work. It is quicker with no debugger's tables.
compile test test-slow test-versions race race-compile race-engine race-others lint demo: export GOFLAGS := $(shell go env GOFLAGS) -gcflags=all=-dwarf=false

# The profile that guides the compiler, or off. It is not named default.pgo, or every build
# and test would take five minutes longer.
PGO := cmd/braid/cpu.pgo
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

SOAK_FLAGS := -run 'Soak|KillsUnderLoad|Restarts|Outage|BrokenConnections|ClockJumps|DamagedState|ClusterThroughFaults|ReplicatedKafka|PostgresThrough|MainJobThrough|Nexmark' \
	-soak 1h -crashes 200 -restarts 10 -outage 10m -cuts 30 -abandons 2 -jumps 5 -damage 1 -cluster-rounds 3 -cluster-session 10s \
	-replicated-rounds 2 -main-job-rounds 5 -postgres-orders 500000 -postgres-rounds 20 -nexmark-rate 20000

FUZZTIME := 20s
FUZZ_PACKAGES := ./...
# By default go test may spend a minute on shrinking each new input, which is all of FUZZTIME.
FUZZ_SHRINK := 20x

.DEFAULT_GOAL := help
.PHONY: help build dist fuzz setup compile test test-slow test-versions race race-compile race-engine race-others soak lint demo bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the static binary bin/braid, guided by a profile; slow the first time
	go build -pgo=$(PGO) -o bin/braid ./cmd/braid

dist: ## Build the archives of a release into dist/; PGO=off is much faster
	go run ./internal/release/dist -version='$(VERSION)' -pgo=$(PGO) $(PLATFORMS)

setup: ## Install all that the tests and the linters need; each target also does so for itself
	@scripts/setup $(SLOW_NEEDS)

# The compiler is quicker with fewer garbage collections, which the tests must not inherit.
compile:
	GOGC=400 go list -export -test ./... >/dev/null

test: ## Run all but the slow tests, starting Kafka and ClickHouse on loopback
	@scripts/setup $(TEST_NEEDS)
	@$(MAKE) --no-print-directory compile
	$(GO_TEST) -skip '$(SLOW)' ./...

# The engine's tests under the race detector take longest and use one core, so the rest run beside them.
test-slow: setup ## Run the slow tests, then test-versions and race
	$(GO_TEST) -run '$(SLOW)' $(SLOW_PACKAGES)
	@$(MAKE) --no-print-directory race-compile
	@$(MAKE) --no-print-directory -j 2 race-engine race-others test-versions

test-versions: setup ## Run the ClickHouse connector's tests on the other versions
	for version in $(OTHER_CLICKHOUSES); do \
		BRAID_TEST_CLICKHOUSE_VERSION=$$version $(GO_TEST) $(VERSION_PACKAGES) || exit; \
	done

race: race-compile race-others race-engine ## Run the concurrent packages' tests under the race detector

race-compile:
	@scripts/setup $(TEST_NEEDS) cc
	CGO_ENABLED=1 GOGC=400 go test $(RACE) -exec true ./engine

race-engine:
	CGO_ENABLED=1 go test $(RACE) ./engine -seeds $(RACE_SEEDS) -cluster-seeds 4

race-others:
	CGO_ENABLED=1 go test $(RACE) $(RACE_PACKAGES)

soak: ## Run the long forms of the simulation and the faults, for about three hours
	@scripts/setup $(TEST_NEEDS) zookeeper postgres
	go test ./engine -v -timeout 0 -run 'TestSimulation$$|SimulationOf|ClusterEqualsTheModel|AggregatesInACluster|BoundsInACluster|ChangesInACluster|LookupsInACluster|NetworksInACluster|SubqueriesInACluster' -seeds 10000 -cluster-seeds 300
	go test ./engine -v -timeout 0 -run PostgresEqualsItsOwnAnswer -postgres-seeds 200
	go test ./e2e -v -timeout 0 $(SOAK_FLAGS)

# go test fuzzes one function at a time. It keeps an input that fails in the package's testdata.
fuzz: ## Run each fuzzer of FUZZ_PACKAGES for FUZZTIME
	@packages=$$(go list -f '{{.Dir}}' $(FUZZ_PACKAGES)) || exit; failed=; \
	for package in $$packages; do \
		for name in $$(sed -nE 's/^func (Fuzz[[:alnum:]_]*)\(.*/\1/p' "$$package"/*_test.go 2>/dev/null); do \
			echo "$$name in $$package"; \
			go test "$$package" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime $(FUZZ_SHRINK) $(FUZZ_FLAGS) || failed="$$failed $$name"; \
		done; \
	done; \
	[ -z "$$failed" ] || { echo "Failed:$$failed" >&2; exit 1; }

lint: ## Run go vet, golangci-lint with the import rules, and tsc on the console
	@scripts/setup npm
	go vet ./...
	@[ -x "$(LINTER)/bin/golangci-lint" ] || { \
		echo "Installing golangci-lint $(LINTER_VERSION) into $(LINTER)"; \
		{ command -v micromamba >/dev/null && micromamba create -qy -p "$(LINTER)" -c conda-forge golangci-lint=$(LINTER_VERSION); } || \
		GOBIN="$(LINTER)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION); }
	GOLANGCI_LINT_CACHE="$(LINTER_CACHE)" "$(LINTER)/bin/golangci-lint" run
	@[ -x "$(TYPESCRIPT)/node_modules/.bin/tsc" ] || { \
		echo "Installing TypeScript $(TYPESCRIPT_VERSION) into $(TYPESCRIPT)"; \
		npm install --no-save --no-audit --no-fund --ignore-scripts --prefix "$(TYPESCRIPT)" typescript@$(TYPESCRIPT_VERSION); }
	"$(TYPESCRIPT)/node_modules/.bin/tsc" --project server/console

demo: ## Join two topics into a local ClickHouse and show the rows
	@scripts/setup $(DEMO_NEEDS)
	GOGC=400 go build -o bin/braid ./cmd/braid
	go run ./internal/demo/stack bin/braid

bench: ## Compare braid with Flink SQL, ClickHouse's Kafka engine and Debezium; BENCH_FLAGS=-help lists the options
	@scripts/setup $(DEMO_NEEDS) jdk maven postgres
	go run ./bench $(BENCH_FLAGS)
