# The judgement of `railscope check` on described clusters, and the reading of what people type.
TEST_PROGRAMS += $(BUILD)/tests/preflight

$(BUILD)/tests/preflight: $(call objects,$(wildcard tests/preflight/*.c)) $(CHECK_MAIN) \
		$(filter-out %/tools/main.o,$(sort $(TOOL_OBJECTS)))
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(TOOL_LIBS) $(CHECK_LIBS)

.PHONY: bench-check

bench-check: all
	@PYTHONPATH=tests/e2e:tests/bench BUILD='$(BUILD)' /usr/bin/python3 tests/preflight/many_nodes.py $(ARGS)
