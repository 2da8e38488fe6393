# The railscope command. Parts that were included earlier may have added to TOOL_OBJECTS and TOOL_LIBS.
TOOL := $(BUILD)/bin/railscope
CLIENT_OBJECTS := $(call objects,tools/client.c)

TOOL_OBJECTS += $(call objects,$(wildcard tools/*.c tools/*/*.c)) $(CATALOG_OBJECTS)
TOOL_LIBS += $(call libraries,jansson libfabric hwloc) -ldl -lm

PACKAGES += jansson
PRODUCTS += $(TOOL)

$(TOOL): $(sort $(TOOL_OBJECTS))
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(TOOL_LIBS)

.PHONY: bench

# BENCH_OPTIONS reaches each sweep, as in BENCH_OPTIONS='--versus /path/to/another/plugin.so'.
bench: $(TOOL) $(PLUGIN)
	@tools/bench/suite.sh $(TOOL) $(BENCH_OPTIONS)
