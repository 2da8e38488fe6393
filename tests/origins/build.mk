# The plugin's objects once more, with counters that start where a test asks: see origins.h.
ORIGINS_PLUGIN := $(BUILD)/lib/origins/libnccl-net-railscope.so
ORIGINS_WRAPS := $(addprefix -Wl$(comma)--wrap=,pool_grow peer_meet worker_open worker_close \
	conn_create conn_close)
TEST_HELPERS += $(ORIGINS_PLUGIN)

$(ORIGINS_PLUGIN): private PLUGIN_LIBS += $(ORIGINS_WRAPS)
$(ORIGINS_PLUGIN): $(PLUGIN_OBJECTS) $(call objects,$(wildcard tests/origins/*.c))
	$(link_plugin)
