TEST_HELPERS += $(BUILD)/tests/state-layout

$(BUILD)/tests/state-layout: $(call objects,tests/layout/layout.c)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^
