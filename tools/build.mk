# The railscope command. Parts that were included earlier may have added to TOOL_OBJECTS and TOOL_LIBS.
TOOL := $(BUILD)/bin/railscope
TOOL_PACKAGES := libcurl libarchive
CLIENT_OBJECTS := $(call objects,tools/client.c)

TOOL_OBJECTS += $(call objects,$(wildcard tools/*.c tools/*/*.c)) $(COMMON_OBJECTS) $(CATALOG_OBJECTS)
TOOL_LIBS += $(call libraries,$(COMMON_PACKAGES) $(TOOL_PACKAGES) libfabric libmnl hwloc) -ldl -lm

PACKAGES += $(TOOL_PACKAGES)
PRODUCTS += $(TOOL)

$(TOOL): $(sort $(TOOL_OBJECTS))
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(TOOL_LIBS)
