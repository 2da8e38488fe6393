# What the pytest harness runs: a rank that takes commands, and a state file's translation to JSON.
TEST_HELPERS += $(BUILD)/tests/rank $(BUILD)/tests/state-json $(OTHER_VERSION_PLUGIN)

$(BUILD)/tests/rank: $(call objects,tests/rank/rank.c) $(STREAM_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(call libraries,jansson) -ldl

# Tests run this many times a second, so it is built without the sanitizers and their start-up.
$(BUILD)/tests/state-json: tests/rank/state_json.c common/text.c $(wildcard include/*.h)
	$(call say,LINK)
	$(Q)$(CC) $(LANGUAGE) $(WARNINGS) $(if $(WERROR),-Werror) $(PACKAGE_CFLAGS) $(CFLAGS) \
		-o $@ $(filter %.c,$^) $(call libraries,jansson)
