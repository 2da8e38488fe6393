# make test-production: real NCCL, over EFA, InfiniBand and RoCE, on a stand-in GPU and NIC.
# See tests/production/README.md.
LIBFABRICS := 2.1.0 2.3.1 2.4.0 2.6.0

.PHONY: test-production test-production-run production-build bench-production bench-counts

# tests/nccl/build.mk and tests/nic/build.mk are read before this file.
PRODUCTION_NEEDS += $(STANDIN_NIC) $(BUILD)/tests/rank $(BUILD)/tests/state-json \
	$(BUILD)/tests/state-layout \
	$(BUILD)/tests/cuda/libcudart.so.13 $(BUILD)/tests/misuse $(BUILD)/tests/counts \
	$(foreach release,$(LIBFABRICS),build/libfabric/$(basename $(release))/lib/libfabric.so.1)

test-production:
	@tools/packages.sh install test
	@$(MAKE) --no-print-directory -j$(shell nproc) test-production-run

production-build: all $(PRODUCTION_NEEDS)

PRODUCTION_PYTEST = PYTHONPATH=tests/e2e:tests/nccl:tests/production \
	PYTEST_PLUGINS=e2e_fixtures,cluster,commanding,tracing BUILD='$(BUILD)'

test-production-run: production-build
	@$(PRODUCTION_PYTEST) SANITIZE='$(SANITIZE)' TEST_SUITE=tests/production \
		TEST_JOBS=$${TEST_JOBS:-3} tests/run.sh

bench-production: production-build
	@$(PRODUCTION_PYTEST) /usr/bin/python3 -m pytest -q -s tests/production/bench_cut.py

bench-counts: production-build $(NCCL_TRANSPORTS)
	@$(PRODUCTION_PYTEST) /usr/bin/python3 -m pytest -q -s tests/production/bench_counts.py

$(BUILD)/tests/misuse: $(call objects,tests/production/misuse.c) $(STANDIN_NIC)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^

# The plugin would otherwise prefer the real runtime of a toolkit on this machine.
$(BUILD)/tests/cuda/libcudart.so.13: $(STANDIN_CUDA)
	@ln -sf $(<F) $@

# Without rdma-core, so that it loads the stand-in and not a libibverbs of its own.
build/libfabric/%/lib/libfabric.so.1:
	@command -v micromamba >/dev/null || \
		{ echo 'libfabric $* comes from conda-forge: install micromamba first.' >&2; exit 1; }
	micromamba create -q -y --no-deps -p '$(abspath build/libfabric/$*)' -c conda-forge \
		libnl libfabric1=$(filter $*.%,$(LIBFABRICS))
