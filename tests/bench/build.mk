# What the benchmarks run. The benchmarks themselves are started by hand.
TEST_HELPERS += $(BUILD)/tests/trace-writer

$(BUILD)/tests/trace-writer: $(call objects,tests/bench/trace_writer.c plugin/util/parse.c)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ -ldl

TEST_HELPERS += $(BUILD)/tests/communicators

$(BUILD)/tests/communicators: $(call objects,tests/bench/communicators.c) $(CLIENT_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ -ldl

# make bench-sharing, make bench-health, make bench-standby [RUNS=n] [ONLY="case ..."], and
# make soak-incast [DURATION=seconds]; docs/testing.md explains them.
.PHONY: bench-sharing bench-health bench-standby soak-incast

HARNESS_NEEDS := $(PRODUCTS) $(BUILD)/tests/rank $(BUILD)/tests/state-json
HARNESS_PYTHON := BUILD='$(BUILD)' PYTHONPATH=tests/e2e IPATH_NO_BACKTRACE=1 /usr/bin/python3

bench-sharing: $(BUILD)/tests/communicators

bench-sharing bench-health bench-standby: bench-%: $(HARNESS_NEEDS)
	@$(HARNESS_PYTHON) tests/bench/$*.py $(addprefix --runs=,$(RUNS)) $(ONLY)

soak-incast: $(HARNESS_NEEDS)
	@$(HARNESS_PYTHON) tests/bench/incast.py $(addprefix --duration=,$(DURATION))
