# Downloads are kept where the Go code keeps them: in os.UserCacheDir, unless BRAID_CACHE is set.
ifeq ($(shell uname -s),Darwin)
USER_CACHE := $(HOME)/Library/Caches
else
USER_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
endif
CACHE := $(abspath $(or $(BRAID_CACHE),$(USER_CACHE)/braid))

LINTER_VERSION := 2.14.0
LINTER := $(CACHE)/bin/golangci-lint

TYPESCRIPT_VERSION := 7.1.2
TYPESCRIPT := $(CACHE)/typescript-$(TYPESCRIPT_VERSION)

# Tested a second time with the costly checks of the invariants tag.
INVARIANT_PACKAGES := exec engine

# What the tests start, each as PROGRAM:DEBIAN_PACKAGE.
TEST_PROGRAMS := java:default-jre-headless mvn:maven npm:npm kcat:kcat chromium:chromium python3:python3-venv

.DEFAULT_GOAL := help
.PHONY: help build test test-programs lint demo bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-6s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# The profile is not named default.pgo, or every build and test would take as long as this.
build: ## Build the static binary bin/braid, guided by a profile; slow the first time
	CGO_ENABLED=0 go build -pgo=cmd/braid/cpu.pgo -o bin/braid ./cmd/braid

test: test-programs ## Run every test, starting Kafka and ClickHouse on loopback
	go test ./...
	go test -tags invariants $(INVARIANT_PACKAGES:%=./%/...)

test-programs:
	@packages=; \
	for pair in $(TEST_PROGRAMS); do \
		command -v "$${pair%:*}" >/dev/null && continue; \
		echo "The tests need $${pair%:*}, which is not on the PATH." >&2; \
		packages="$$packages $${pair#*:}"; \
	done; \
	[ -f "$${BRAID_TEST_ZOOKEEPER_JAR:-/usr/share/java/zookeeper.jar}" ] || { \
		echo "The tests need ZooKeeper's jar, in BRAID_TEST_ZOOKEEPER_JAR or /usr/share/java." >&2; \
		packages="$$packages libzookeeper-java"; }; \
	[ -z "$$packages" ] || { echo "On Debian: apt-get install$$packages" >&2; exit 1; }

lint: ## Run go vet, golangci-lint with the import rules, and tsc on the console
	go vet ./...
	@[ "$$("$(LINTER)" version --short 2>/dev/null)" = $(LINTER_VERSION) ] || { \
		echo "Installing golangci-lint $(LINTER_VERSION) into $(CACHE)/bin"; \
		GOBIN="$(CACHE)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION); }
	"$(LINTER)" run
	@[ -x "$(TYPESCRIPT)/node_modules/.bin/tsc" ] || { \
		echo "Installing TypeScript $(TYPESCRIPT_VERSION) into $(TYPESCRIPT)"; \
		npm install --no-save --no-audit --no-fund --ignore-scripts --prefix "$(TYPESCRIPT)" typescript@$(TYPESCRIPT_VERSION); }
	"$(TYPESCRIPT)/node_modules/.bin/tsc" --project server/console

demo: ## Join two topics into a local ClickHouse and show the rows
	CGO_ENABLED=0 go build -o bin/braid ./cmd/braid
	go run ./internal/demo/stack bin/braid

bench: ## Compare braid with Flink SQL and Kafka Streams; BENCH_FLAGS=-help lists the options
	go run ./bench $(BENCH_FLAGS)
