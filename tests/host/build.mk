# A host program that loads, aborts and unloads the plugin over and over, for tests/e2e/test_cycles.py.
TEST_HELPERS += $(BUILD)/tests/cycles

$(BUILD)/tests/cycles: $(call objects,tests/host/cycles.c) $(STREAM_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ -ldl
