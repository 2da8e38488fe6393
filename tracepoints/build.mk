# The LTTng-UST provider, which the plugin loads. LTTng's threads outlive any dlclose, so it stays.
PROVIDER := $(BUILD)/lib/librailscope-tracepoints.so

PACKAGES += lttng-ust
PRODUCTS += $(PROVIDER)

$(PROVIDER): $(call objects,tracepoints/provider.c tracepoints/path_list.c)
	$(call say,LINK)
	$(Q)$(LINK) -shared -Wl,-z,nodelete -o $@ $^ $(call libraries,lttng-ust)
