# Tests of the built library through NCCL's ABI. They load it at run time, as NCCL does.
TEST_PROGRAMS += $(BUILD)/tests/integration

$(BUILD)/tests/integration: $(call objects,$(wildcard tests/integration/*.c) tools/install.c common/text.c) \
		$(CHECK_MAIN) $(STREAM_OBJECTS) | $(PLUGIN)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(CHECK_LIBS) $(call libraries,libfabric) -ldl
