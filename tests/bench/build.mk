# What the benchmarks run. The benchmarks themselves are started by hand.
TEST_HELPERS += $(BUILD)/tests/trace-writer

$(BUILD)/tests/trace-writer: $(call objects,tests/bench/trace_writer.c plugin/util/parse.c)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ -ldl

TEST_HELPERS += $(BUILD)/tests/communicators

$(BUILD)/tests/communicators: $(call objects,tests/bench/communicators.c) $(CLIENT_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ -ldl

# It has a clock of its own, which the libraries that it loads must find.
$(BUILD)/tests/counts: $(CLIENT_OBJECTS) $(call objects,tests/bench/counts.c \
		tests/bench/made_up_time.c $(addprefix tools/run/,arena.c link.c proxy.c rank.c) \
		common/text.c plugin/gpu/cuda.c)
	$(call say,LINK)
	$(Q)$(LINK) -rdynamic -o $@ $^ -ldl -lm

# NCCL's own transports, from the static library of Debian sid, as plugins. Their table has the
# layout of v11 in NCCL 2.29, and of v12 from 2.30. They find a real CUDA runtime on
# LD_LIBRARY_PATH, and otherwise the stand-in.
NCCL_TRANSPORTS := $(addprefix $(BUILD)/tests/peers/libnccl-net-,socket.so ib.so)

# A plugin's symbols are all bound as it loads. The transports never call those that the stand-in lacks.
$(BUILD)/tests/peers/unused.ld: build/nccl/sid/version $(BUILD)/tests/cuda/libcudart.so.12
	$(call say,GEN)
	$(Q)nm -Dj --defined-only --without-symbol-versions $(lastword $^) >$@.defined
	$(Q)nm -uj $(<D)/libnccl_static.a | grep -E '^(__)?cuda' | grep -vxFf $@.defined | \
		sort -u | sed 's/.*/PROVIDE_HIDDEN(& = .);/' >$@

$(BUILD)/tests/peers/libnccl-net-%.so: tests/bench/nccl_transport.c $(BUILD)/tests/peers/unused.ld \
		$(call objects,tests/nccl/glibc.c tests/nccl/overrides.c) $(BUILD)/tests/cuda/libcudart.so.12
	$(call say,LINK)
	$(Q)$(COMPILE) -DTRANSPORT=$(if $(filter ib,$*),ncclNetIb,ncclNetSocket) \
		-DABI=$(if $(filter 2.29.%,$(file <build/nccl/sid/version)),11,12) -shared -o $@ $< \
		$(filter %.o %.ld,$^) build/nccl/sid/libnccl_static.a $(filter %.12,$^) -l:libstdc++.so.6 -lm \
		-Wl,--no-relax,--gc-sections,--exclude-libs,ALL,--enable-new-dtags,-rpath,'$$ORIGIN/../cuda'

$(BUILD)/tidy/tests/bench/nccl_transport.ok: TIDY_FLAGS = -DTRANSPORT=ncclNetIb -DABI=11

.PHONY: bench

# PEERS lists further NCCL network plugins to compare with, by their paths.
bench: all $(NCCL_TRANSPORTS)
	@tools/bench/suite.sh $(TOOL) $(firstword $(NCCL_TRANSPORTS)) $(PEERS)

# make bench-sharing, make bench-health, make bench-standby [RUNS=n] [ONLY="case ..."], and
# make soak-incast [DURATION=seconds]; docs/internals/testing.md explains them.
.PHONY: bench-sharing bench-health bench-standby soak-incast

HARNESS_NEEDS := $(PRODUCTS) $(BUILD)/tests/rank $(BUILD)/tests/state-json
HARNESS_PYTHON := BUILD='$(BUILD)' PYTHONPATH=tests/e2e IPATH_NO_BACKTRACE=1 /usr/bin/python3

bench-sharing: $(BUILD)/tests/communicators

bench-sharing bench-health bench-standby: bench-%: $(HARNESS_NEEDS)
	@$(HARNESS_PYTHON) tests/bench/$*.py $(addprefix --runs=,$(RUNS)) $(ONLY)

soak-incast: $(HARNESS_NEEDS)
	@$(HARNESS_PYTHON) tests/bench/incast.py $(addprefix --duration=,$(DURATION))

# make bench-job, make bench-collectives and make bench-slow-jobs [RUNS=n]; see docs/performance.md.
.PHONY: bench-job bench-collectives bench-slow-jobs
TEST_HELPERS += $(BUILD)/tests/bench-collectives

$(BUILD)/tests/bench-collectives: $(call objects,tests/bench/collectives.c tools/report.c common/text.c)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(call libraries,jansson) -ldl -lm

bench-collectives: $(BUILD)/tests/bench-collectives $(PROFILER)
	@RAILSCOPE_STATE_DIR=off $^

bench-job: $(TOOL) $(BUILD)/tests/fleet-write
	@$(HARNESS_PYTHON) tests/bench/whole_job.py

bench-slow-jobs: $(HARNESS_NEEDS)
	@$(HARNESS_PYTHON) tests/bench/slow_jobs.py $(RUNS)
