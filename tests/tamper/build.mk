# Plugins that are not ours, for the tests of the commands.
TEST_HELPERS += $(BUILD)/tests/libtamper.so $(OTHER_VERSION_PLUGIN)

$(BUILD)/tests/libtamper.so: $(call objects,tests/tamper/tamper.c)
	$(call say,LINK)
	$(Q)$(LINK) -shared -o $@ $^ -ldl
