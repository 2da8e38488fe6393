# make soak [DURATION=seconds] [SEED=n]; docs/internals/testing.md explains it.
.PHONY: soak soak-run

# A make of its own follows the installation, because pkg-config's answers change with it.
soak:
	@tools/packages.sh install test
	@$(MAKE) --no-print-directory -j$(shell nproc) soak-run

soak-run: $(PLUGIN) $(BUILD)/tests/rank $(BUILD)/tests/state-json
	@BUILD='$(BUILD)' PYTHONPATH=tests/e2e /usr/bin/python3 tests/soak \
		$(addprefix --duration=,$(DURATION)) $(addprefix --seed=,$(SEED))
