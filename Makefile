# Every target needs only Go and make.
MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name go.mod)))
# The fleet's benchmarks take minutes each; bench/fleet/README.md has their command.
BENCHES := $(filter-out ./bench/overload ./bench/fleet,$(filter ./bench%,$(MODULES)))
LINT    := $(CURDIR)/bin/golangci-lint-v2.15.0

# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

BENCH  ?= .
ROUNDS ?= 6
SOAK   ?= 10m
JOBS   ?= 3

SOAK_GRPC ?= 1m

# each runs a command in each of some modules, and stops at the first failure.
each = @set -e; for module in $(1); do echo "== $$module" >&2; (cd $$module && $(2)); done

.PHONY: test test-long vet lint tidy demo operate scenarios floors overload bench soak install-check release

# absent prints a note if a program is missing, since go test hides a test that skips.
absent = @command -v $(1) >/dev/null || echo "note: $(1) is not on PATH, so $(2)"

# make test-long runs what these three lists name, and make test runs everything else.
# Modules that start a browser, databases or a fleet, or build large SDKs or the peers:
LONG := ./interop/routers ./interop/browser ./examples/fleet ./examples/sdks ./interop/databases $(filter ./bench%,$(MODULES))
# Tests that are large on purpose:
LARGE := (TestFiftyInstancesSend|TestNoneOf100000Payments|TestMillionKeysLeave|TestAMillionKeysLeave)
# Packages that run without -race, which makes a simulation ten times slower:
SIMULATIONS := ./seawalltest ./examples/rehearse

WITH_LARGE := $(sort $(patsubst %/,%,$(dir $(shell find . -name '*_test.go' -exec grep -lE '^func $(LARGE)' {} +))))
# The slowest start first. A contrib module comes before those that import it, so that
# they find its dependencies compiled.
FIRST := . ./contrib/seawallredis $(filter-out ./contrib/seawallredis,$(filter ./contrib/%,$(MODULES)))
QUICK := $(FIRST) $(filter-out $(FIRST) $(LONG) $(SIMULATIONS),$(MODULES))

# With a cold cache, half of the time goes to the compiler. Tests need no debug
# information, and these clients compile in a third of the time with no inlining.
HUGE := github.com/redis github.com/aws github.com/openai github.com/chromedp
COMPILE := $(RACE) -gcflags=all=-dwarf=false $(foreach owner,$(HUGE),'-gcflags=$(owner)/...=-dwarf=false -l')

# together makes some targets, JOBS at a time, and goes on after a failure.
together = $(MAKE) --no-print-directory -k -j $(JOBS) $(1)
# report runs a command in a module, and prints its output in one piece.
report = @output=$$(cd $(1) && $(2) 2>&1); status=$$?; printf '== %s\n%s\n' $(1) "$$output"; exit $$status

test:
	+@$(call together,$(QUICK:%=test-in-%))
	$(if $(RACE),,@echo 'note: cgo is off, so the tests ran without the race detector')
	$(call absent,redis-server,the fleet was tested on miniredis; the tests that need a real server were skipped)
	$(call absent,prometheus,the test that scrapes examples/operate was skipped)
	$(call absent,promtool,the checks of the metrics and alert rules were skipped)
	$(call absent,nginx,the tests behind a real proxy were skipped)

test-long:
	+@$(call together,$(LONG:%=test-in-%) $(WITH_LARGE:%=large-in-%) $(SIMULATIONS:%=simulate-in-%))
	$(call absent,redis-server,the tests that need a real server were skipped)
	$(call absent,chromium,the status page's browser tests were skipped)
	@ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null || echo 'note: PostgreSQL is not installed, so the tests on it were skipped'
	$(call absent,pgbouncer,the tests on PgBouncer were skipped)
	$(call absent,mariadb-install-db,the tests on MariaDB were skipped)

.PHONY: shared-packages $(MODULES:%=test-in-%) $(WITH_LARGE:%=large-in-%) $(SIMULATIONS:%=simulate-in-%)

# Modules that start together would each compile these.
shared-packages:
	@echo 'Compiling. The results of each module follow as it ends.'
	@go build $(COMPILE) ./seawallhttp ./seawalltest net/http/httptest github.com/stretchr/testify/require

# Under -race each test binary sleeps for a second as it exits, so the root's many
# packages would leave two cores idle. Vet is left to make vet.
test-in-.: PACKAGES_AT_ONCE := -p 4
$(MODULES:%=test-in-%): test-in-%: shared-packages
	$(call report,$*,go test $(COMPILE) $(PACKAGES_AT_ONCE) -vet=off -skip '^$(LARGE)' $(TESTFLAGS) ./...)

$(WITH_LARGE:%=large-in-%): large-in-%: shared-packages
	$(call report,$*,go test $(COMPILE) -vet=off -run '^$(LARGE)' $(TESTFLAGS) .)

$(SIMULATIONS:%=simulate-in-%): simulate-in-%:
	$(call report,$*,go test -vet=off $(TESTFLAGS) .)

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
	cd contrib/seawallgrpc && go test -race -run '^TestSoak$$' -timeout 0 -v . -soak=$(SOAK_GRPC)

install-check:
	cd tools && go test -tags install -count 1 -timeout 30m -v ./install

release:
	tools/release.sh $(VERSION)
