EXPORTER := $(BUILD)/bin/railscope-exporter
EXPORTER_PACKAGES := libmicrohttpd $(COMMON_PACKAGES)
EXPORTER_OBJECTS := $(call objects,$(wildcard exporter/*.c)) $(COMMON_OBJECTS) $(NIC_OBJECTS)

PACKAGES += $(EXPORTER_PACKAGES)
PRODUCTS += $(EXPORTER)

$(EXPORTER): $(EXPORTER_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(call libraries,$(EXPORTER_PACKAGES))

# The assembler embeds these, which the compiler's list of dependencies does not show.
$(call objects,exporter/site.c): $(wildcard exporter/page/*)
