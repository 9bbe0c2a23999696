MODULES := . ./e2e
RELEASE := $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# Root installs for everyone, and so does a package that is staged in DESTDIR.
PREFIX ?= $(if $(or $(DESTDIR),$(filter 0,$(shell id -u))),/usr/local,$(HOME)/.local)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
FUZZ ?= .
FUZZTIME ?= 10s
# `make test RACE=-race` adds the race detector, which needs a C compiler and more time than CI has.
RACE ?=
# Property tests draw the same cases in every run, so a failure comes from a change. `make test RAPID_SEED=0` draws new ones.
export RAPID_SEED ?= 1
export CGO_ENABLED := 0
# Tests often wait for a lease or a timeout, so more of them run at once than there are cores.
WORLDS := $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 2)))
# What `.ci/run install` fetched comes first.
FETCHED := $(or $(XDG_CACHE_HOME),$(or $(HOME),/var/tmp)/.cache)/triplane-ci
export PATH := $(FETCHED)/tools/bin:$(FETCHED)/go/bin:$(FETCHED)/typescript/lib/node_modules/typescript/bin:$(FETCHED)/bench/bin:$(FETCHED)/docker/usr/bin:$(FETCHED)/docker/usr/sbin:$(PATH):/usr/sbin:/sbin
# The linter's cache holds paths but is keyed by content, so in a shared one a checkout gets another's findings.
export GOLANGCI_LINT_CACHE := $(FETCHED)/lint$(CURDIR)

# Each package of e2e/ would link its own copy of the program, so they are given one.
with_binary = GOWORK=off go build $(1) -buildvcs=false -ldflags=-w -o bin/triplane-e2e ./cmd/triplane && TRIPLANE_E2E_BINARY="$(CURDIR)/bin/triplane-e2e"
TOOL_PACKAGES = $(sort $(dir $(shell grep -rl --include='*_test.go' '^func TestTool' .)))
BENCH ?= .
BENCH_PACKAGES = $(sort $(dir $(shell grep -rl --include='*_test.go' '^func Benchmark' ./e2e)))
# Packages start in the order given, and a slow one that starts last runs alone.
SLOWEST := ./services/executor/microvm/ ./services/executor/gvisor/ ./e2e/vercel/conformance/ ./e2e/dashboard/ ./e2e/network/ \
	./e2e/open/ ./e2e/drivers/ ./e2e/drives/ ./e2e/chaos/ ./e2e/nats/
# `make lint` runs vet, which would otherwise read every dependency again for each set of flags.
TEST := go test -vet=off

.PHONY: build demo install uninstall dist test test-tools test-compose test-cgroup2 test-systemd test-vercel test-vercel-live \
	lint fuzz bench chaos simulate generate surface fixture help

build: ## Build bin/triplane
	GOWORK=off go build -ldflags "-X main.release=$(RELEASE)" -o bin/triplane ./cmd/triplane

demo: build ## Fix a failing test in a sandbox, and verify the receipt
	@TRIPLANE="$(CURDIR)/bin/triplane" examples/fix-test/demo.sh

install: $(if $(BINARY),,build) ## Install in PREFIX: ~/.local, or /usr/local for root; BINARY names one that is built already
	@DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" deploy/install.sh "$(or $(BINARY),bin/triplane)"
	@echo "Installed $(DESTDIR)$(PREFIX)/bin/triplane"
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) test -n "$(DESTDIR)" || echo "Add $(PREFIX)/bin to your PATH." ;; esac

uninstall: ## Remove what install put in PREFIX, and no data
	DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" deploy/install.sh --remove

dist: build ## Write an archive for each of PLATFORMS, and their checksums, to dist/
	deploy/dist.sh $(RELEASE) $(PLATFORMS)

test: export CGO_ENABLED := $(if $(RACE),1,0)
test: ## Run the tests that need only Go, git and make
	$(TEST) $(RACE) -p $(WORLDS) ./...
	$(call with_binary,$(RACE)) $(TEST) $(RACE) -count=1 -p 3 -parallel $(WORLDS) -timeout 30m ./e2e ./e2e/recovery ./e2e/review ./e2e/...

test-tools: ## Run the tests that need other programs; .ci/run lists them
	$(with_binary) $(TEST) -tags tools -run '^TestTool' -count=1 -p $(WORLDS) -timeout 30m $(filter $(TOOL_PACKAGES),$(SLOWEST)) $(filter-out $(SLOWEST),$(TOOL_PACKAGES))

test-compose: ## Run the Compose deployment, scale it and kill a NATS node; needs root and `.ci/run install`
	$(TEST) -tags tools -run '^TestCompose' -count=1 -v -timeout 30m ./e2e/compose

test-cgroup2: ## Run the native driver's tests in an emulated machine that has only cgroup v2; needs `.ci/run install`
	$(TEST) -tags tools -run '^TestCgroupV2' -count=1 -v -timeout 1h ./services/executor/local/cgroup

test-systemd: ## Run jobs under the units, in an emulated machine; needs `.ci/run install-systemd`
	$(with_binary) $(TEST) -tags tools -run '^TestSystemd' -count=1 -v -timeout 1h ./e2e/install

test-vercel: ## Run the vercel driver's tests on the stand-in, with those that CI has no time for; needs root
	$(TEST) -tags tools -run '^Test(Tool|Full)' -count=1 -timeout 30m ./e2e/vercel/conformance

test-vercel-live: ## Run the drivers' suite on Vercel itself, which bills for it; needs a token and TRIPLANE_VERCEL_LIVE=yes
	@test "$$TRIPLANE_VERCEL_LIVE" = yes || { echo "This makes about 100 sandboxes at Vercel, which are billed. Set TRIPLANE_VERCEL_LIVE=yes to allow that." >&2; exit 2; }
	$(TEST) -tags tools -run '^TestLiveService$$' -count=1 -v -parallel 2 -timeout 2h ./e2e/vercel/conformance

lint: ## Run go vet and golangci-lint, and check that the macOS build holds
	go vet -tags tools ./... ./e2e/...
	for module in $(MODULES); do (cd $$module && golangci-lint run ./...) || exit; done
	GOWORK=off GOOS=darwin go build -gcflags='all=-N -l -dwarf=false' -ldflags=-s ./...

# Go fuzzes one target at a time. Left to itself, it may spend the whole run making one large input smaller.
fuzz: ## Run each fuzz target, or those that match FUZZ, for FUZZTIME; stops at the first failure
	@targets=$$(grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's|/[^/]*:func |:|' | grep -E -- '$(FUZZ)' | sort); \
	test -n "$$targets" || { echo "No fuzz target matches $(FUZZ)." >&2; exit 2; }; \
	for target in $$targets; do \
		echo "== $$target"; \
		$(TEST) -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $${target%:*} || exit; \
	done

bench: ## Measure beside the peers, all or those that match BENCH; needs root and `.ci/run install-bench`
	$(with_binary) $(TEST) -tags tools -run '^$$' -bench '$(BENCH)' -benchtime 1x -v $(BENCH_PACKAGES)

chaos: ## Run 1,000 jobs while processes are killed and paused, and the disk fills; then 180 in three regions, with partitions and a loss
	go test -tags tools -run TestToolChaos -count=1 -v -timeout 2h ./e2e/chaos -jobs 1000
	go test -tags tools -run TestChaosInRegions -count=1 -v -timeout 2h ./e2e/chaos -jobs 180

simulate: ## Drive the scheduler's core through 100,000 schedules of faults
	go test -run '^TestSimulation$$' -count=1 -v ./services/scheduler/machine -schedules 100000

generate: ## Write schemas/ from the Go types
	go run ./schemas/generate

surface: ## Record what was added to the Go API, routes, subjects, commands and fields; a break still fails
	$(with_binary) TRIPLANE_SURFACE=record $(TEST) -count=1 -run '^TestSurface' ./cmd/triplane ./e2e/compat

# Jobs record the machine's name and its kernel's, so strace writes others over what uname(2) answers.
UNAME = $(shell printf '%-65s' Linux example 6.1.0 | tr ' ' '\0' | od -An -v -tx1 | tr -d ' \n')
fixture: ## Add this release's data, evidence and backup to e2e/compat, for later releases to open; needs strace
	@$(TEST) -exec 'strace -f -qq -o /dev/null --seccomp-bpf -e trace=uname -e inject=uname:poke_exit=@arg1=$(UNAME)' \
		-count=1 -run TestAddFixture ./e2e/compat -add

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-17s %s\n", $$1, $$2 }' Makefile
