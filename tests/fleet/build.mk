# Jobs on paper, for `railscope why` at sizes that cannot be run here.
TEST_PROGRAMS += $(BUILD)/tests/slowdowns
TEST_HELPERS += $(BUILD)/tests/fleet-write

FLEET_OBJECTS := $(call objects,tests/fleet/model.c) $(COMMON_OBJECTS)

$(BUILD)/tests/slowdowns: $(FLEET_OBJECTS) $(NIC_OBJECTS) $(CHECK_MAIN) \
		$(call objects,tests/fleet/test_slowdowns.c \
		$(filter-out %/why.c %/gather.c %/containers.c,$(wildcard tools/why/*.c)) \
		tools/nic_json.c tools/report.c tools/trace/words.c tools/trace/provider_errors.c)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(call libraries,$(COMMON_PACKAGES)) $(CHECK_LIBS) -lm

$(BUILD)/tests/fleet-write: $(FLEET_OBJECTS) $(call objects,tests/fleet/write.c)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(call libraries,$(COMMON_PACKAGES)) -lm
