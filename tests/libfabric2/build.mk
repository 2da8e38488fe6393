# The tests over IP once more, with the same binaries on conda-forge's libfabric 2.6.
LIBFABRIC2 := $(abspath $(BUILD))/libfabric2
LIBFABRIC2_TESTS := $(addprefix tests/e2e/,on_libfabric2.py test_probes.py test_deadlines.py test_failover.py \
	test_limits.py test_host.py test_cycles.py)

.PHONY: test-libfabric2 test-libfabric2-run

test-libfabric2: $(LIBFABRIC2)/lib/libfabric.so.1
	@tools/packages.sh install test
	@$(MAKE) --no-print-directory -j$(shell nproc) test-libfabric2-run

test-libfabric2-run: test-build
	@LD_LIBRARY_PATH='$(LIBFABRIC2)/lib' BUILD='$(BUILD)' SANITIZE='$(SANITIZE)' \
		TEST_SUITE='$(LIBFABRIC2_TESTS)' tests/run.sh $(BUILD)/tests/integration

$(LIBFABRIC2)/lib/libfabric.so.1:
	@command -v micromamba >/dev/null || \
		{ echo 'libfabric 2.6 comes from conda-forge: install micromamba first.' >&2; exit 1; }
	micromamba create -q -y -p '$(LIBFABRIC2)' -c conda-forge libfabric1=2.6
