# Every target needs only Go and make.
MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name go.mod)))
# The fleet's benchmarks take minutes each; docs/fleet.md has their command.
BENCHES := $(filter-out ./bench/overload ./bench/fleet,$(filter ./bench%,$(MODULES)))
LINT    := $(CURDIR)/bin/golangci-lint-v2.15.0

# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

BENCH  ?= .
ROUNDS ?= 6
SOAK   ?= 10m

# each runs a command in each of some modules, and stops at the first failure.
each = @set -e; for module in $(1); do echo "== $$module" >&2; (cd $$module && $(2)); done

.PHONY: test vet lint tidy demo operate scenarios floors overload bench soak install-check release

# absent prints a note if a program is missing, since go test hides a test that skips.
absent = @command -v $(1) >/dev/null || echo "note: $(1) is not on PATH, so $(2)"

# Simulations are ten times slower under -race, so all but one run without it.
test:
	$(call each,$(filter-out ./examples/rehearse,$(MODULES)),go test $(RACE) ./...)
	$(call each,./seawalltest ./examples/rehearse,go test .)
	$(if $(RACE),,@echo 'note: cgo is off, so the tests ran without the race detector')
	$(call absent,redis-server,the fleet was tested on miniredis; the tests that need a real server were skipped)
	$(call absent,prometheus,the test that scrapes examples/operate was skipped)
	$(call absent,promtool,the checks of the metrics and alert rules were skipped)
	$(call absent,chromium,the status page's browser tests were skipped)
	$(call absent,nginx,the tests behind a real proxy were skipped)
	@ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null || echo 'note: PostgreSQL is not installed, so the tests on it were skipped'
	$(call absent,mariadb-install-db,the tests on MariaDB were skipped)

vet:
	$(call each,$(MODULES),go vet -tags install ./...)

lint: $(LINT)
	$(call each,$(MODULES),$(LINT) run --allow-parallel-runners ./...)

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$(notdir $@)))
	mv bin/golangci-lint $@

tidy:
	$(call each,$(MODULES),go mod tidy $(TIDYFLAGS))

demo:
	go run ./examples/demo

operate:
	cd examples/operate && go run .

scenarios:
	cd bench && go run ./cmd/scenarios

# These tests skip themselves under -race, which would make them take many minutes.
floors:
	cd bench && go test -count 1 ./scenario ./replicas

# It takes five minutes, and needs a quiet machine. OVERLOAD takes its flags.
overload:
	cd bench/overload && go run . $(OVERLOAD)

# Whole rounds, not -count, so that a slow spell of the machine hits every contender alike.
bench:
	@: > bench.out
	$(call each,$(foreach round,$(shell seq $(ROUNDS)),$(BENCHES)),go test -run '^$$' -bench '$(BENCH)' -benchtime 200ms -benchmem . >> $(CURDIR)/bench.out)
	@cd tools && go tool benchstat -table pkg,.name -col /impl -filter '.unit:ns/op' ../bench.out
	@cd tools && go run ./ratios < ../bench.out

soak:
	go test -race -run '^TestSoak$$' -timeout 0 -v . -soak=$(SOAK)

install-check:
	cd tools && go test -tags install -count 1 -timeout 30m -v ./install

release:
	tools/release.sh $(VERSION)
