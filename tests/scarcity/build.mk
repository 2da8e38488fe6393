# The plugin's objects on real libfabric, with their requests for resources refused in turn.
TEST_PROGRAMS += $(if $(filter thread,$(SANITIZE)),,$(BUILD)/tests/scarcity)

SCARCITY_WRAPS := $(addprefix -Wl$(comma)--wrap=,malloc calloc realloc reallocarray aligned_alloc \
	free fi_freeinfo tsearch mmap realpath fopen opendir scandirat eventfd mnl_socket_open2 \
	pthread_create)

# Linked by themselves first, so that the wraps catch no request of the test's own.
$(BUILD)/obj/tests/scarcity/plugin.o: $(PLUGIN_OBJECTS) $(call objects,tests/scarcity/scarcity.c)
	$(call say,LINK)
	$(Q)$(CC) -r -nostdlib -o $@ $^ $(SCARCITY_WRAPS)

$(BUILD)/tests/scarcity: $(call objects,tests/scarcity/test_scarcity.c) $(CHECK_MAIN) \
		$(BUILD)/obj/tests/scarcity/plugin.o $(STREAM_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -rdynamic -o $@ $^ $(PLUGIN_LIBS) $(CHECK_LIBS)
