# docs/contributing.md says more about each target.

CARGO ?= scripts/cargo
BIN := target/release
# Dev-dependencies switch features on. Naming examples counts them in, so that a build and a test
# run compile each crate alike, and so only once.
EVERYTHING := --workspace --examples
NEXTEST := scripts/cargo nextest run --workspace
ON_TESTBED := WEIR_CLUSTER=$(or $(WEIR_CLUSTER),test) scripts/testbed once
MINUTES ?= 10
FUZZ_SECONDS ?= 180
DIST ?= out/dist
export DIST

# The targets share a cluster, and a benchmark wants the machine to itself.
.NOTPARALLEL:
.PHONY: help demo build dist push quick check lint test soak chaos fuzz conformance bench gaps bench-topics bench-queries down test-binaries

help:
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/  make \1\t\2/p' Makefile | expand -t 20

demo: ## Watch a count survive kill -9, on a cluster that stays up
	@scripts/demo

build: ## Build weir-operator, weir-sidecar and kubectl-weir into target/release
	@scripts/install build
	$(CARGO) build $(EVERYTHING) --bin weir-operator --bin weir-sidecar --bin kubectl-weir
	ln -sf kubectl-weir $(BIN)/kubectl_complete-weir

dist: ## Put the images, the chart's package and the binaries in out/dist
	@scripts/dist --build "$$DIST"

push: ## Push those images and the chart; takes REGISTRY=host/path
	@scripts/push "$$DIST" "$$REGISTRY"

quick: ## Run one library's tests, or the sidecar's on a broker; takes ARGS="engine" or ARGS="broker FILTER"
	@scripts/quick $(ARGS)

check: ## Run the tests that need neither Kafka nor a cluster
	@scripts/install build runner python
	$(NEXTEST) --lib --bins --filterset 'not test(/(^|::)integration::/)' $(ARGS)
	scripts/python test

lint: ## Check the code, the scripts, the chart, the alerts and the licences
	@scripts/install build lint python
	CARGO=$(CARGO) scripts/lint

test: ## Run every test but the long ones, on a cluster of their own
	$(ON_TESTBED) $(NEXTEST) $(ARGS)

soak: ## Run the long tests, 500 faults, the fuzzers and cargo install, or with ARGS some of the tests
	WEIR_LAST_RELEASE=1 $(ON_TESTBED) $(NEXTEST) --profile soak --run-ignored only $(ARGS)
	$(if $(ARGS),,$(MAKE) chaos fuzz ARGS="--faults 500")
	$(if $(ARGS),,scripts/check-cargo-install)

chaos: ## Check an app under random faults; takes SEED=n and MINUTES=m
	$(ON_TESTBED) $(BIN)/weir-chaos $(if $(SEED),--seed $(SEED)) --minutes $(MINUTES) $(ARGS)

fuzz: ## Fuzz each of Weir's parsers; takes FUZZ_SECONDS=s
	scripts/fuzz $(FUZZ_SECONDS)

conformance: ## Run another project's cases; takes SUITE=cel and DIR=folder
	@scripts/install build
	$(CARGO) run -p weir-conformance -- "$(SUITE)" "$(DIR)"

bench: ## Run every benchmark, or with ARGS one that needs no cluster
	@scripts/install build kafka python quix
	scripts/bench $(ARGS)
	$(if $(ARGS),,$(MAKE) gaps bench-topics bench-queries)

gaps: ## Measure pauses in pods, beside Kafka Streams; takes ARGS
	$(ON_TESTBED) scripts/bench gap $(ARGS)

bench-topics: ## Measure the operator with thousands of topics; takes ARGS
	$(ON_TESTBED) scripts/bench topics $(ARGS)

bench-queries: ## Measure many queries in one pod; takes ARGS
	$(ON_TESTBED) scripts/bench --peers weir queries $(ARGS)

down: ## Stop the clusters of the demo and the tests, and delete their data
	@for name in $(or $(WEIR_CLUSTER),demo test dev); do WEIR_CLUSTER=$$name scripts/cluster down || exit; done

# The build with crash points goes first, so that the plain one is what stays under the plain name.
test-binaries:
	@scripts/install build
	$(CARGO) build $(EVERYTHING) --bin weir-sidecar --features weir-sidecar/crash-points
	cp -f $(BIN)/weir-sidecar $(BIN)/weir-sidecar-crash-points
	$(CARGO) build $(EVERYTHING) --bins --tests
