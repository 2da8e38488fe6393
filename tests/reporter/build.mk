# A process that reports the provider errors that a test gives it.
TEST_HELPERS += $(BUILD)/tests/reporter

$(BUILD)/tests/reporter: $(call objects,tests/reporter/reporter.c) $(PLUGIN_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(PLUGIN_LIBS)
