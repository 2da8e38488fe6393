# The LTTng-UST provider, which the plugin loads. LTTng's threads outlive any dlclose, so it stays.
PROVIDER := $(BUILD)/lib/librailscope-tracepoints.so
PROVIDER_OBJECTS := $(call objects,tracepoints/provider.c tracepoints/path_list.c)

PACKAGES += lttng-ust
PRODUCTS += $(PROVIDER)

$(PROVIDER): $(PROVIDER_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -shared -Wl,-z,nodelete -o $@ $^ $(call libraries,lttng-ust)

# The probes that LTTng generates rely on its RCU, which ThreadSanitizer cannot see.
ifeq ($(SANITIZE),thread)
$(call objects,tracepoints/provider.c): INSTRUMENT :=
endif

# The reader, and what the commands in tools/trace/ and tools/why/ need besides.
TRACE_PACKAGES := babeltrace2 glib-2.0 lttng-ctl

PACKAGES += $(TRACE_PACKAGES)
TOOL_OBJECTS += $(call objects,$(addprefix tracepoints/,reader.c decode.c path_list.c))
TOOL_LIBS += $(call libraries,$(TRACE_PACKAGES))
