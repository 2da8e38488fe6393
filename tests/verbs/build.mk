# Tests of the verbs back end, on Soft-RoCE in a QEMU guest. `make test` leaves them out.
$(BUILD)/tests/verbs: $(call objects,$(wildcard tests/verbs/test_*.c) tests/verbs/hosts.c tests/verbs/flow.c) \
		$(call objects,tests/integration/rig.c tests/integration/pair.c tools/install.c common/text.c) \
		$(CHECK_MAIN) $(STREAM_OBJECTS) | $(PLUGIN)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(CHECK_LIBS) $(call libraries,libfabric) -ldl

.PHONY: test-verbs test-verbs-run soak-verbs

test-verbs:
	@tools/packages.sh install verbs
	@$(MAKE) --no-print-directory -j$(shell nproc) test-verbs-run

test-verbs-run: $(PLUGIN) $(addprefix $(BUILD)/tests/,integration verbs)
	@BUILD='$(BUILD)' tests/verbs/run.sh

# Each run has four failovers and four aborts.
soak-verbs:
	@SOAK_RUNS=$(or $(RUNS),50) $(MAKE) --no-print-directory test-verbs
