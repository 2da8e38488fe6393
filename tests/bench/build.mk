# What the benchmarks run. The benchmarks themselves are started by hand.
TEST_HELPERS += $(BUILD)/tests/trace-writer

$(BUILD)/tests/trace-writer: $(call objects,tests/bench/trace_writer.c plugin/util/parse.c)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ -ldl
