EXPORTER := $(BUILD)/bin/railscope-exporter
EXPORTER_PACKAGES := libmicrohttpd jansson zlib

STATE_READER_OBJECTS := $(call objects,exporter/reader.c)
STATUS_OBJECTS := $(call objects,$(addprefix exporter/,counters.c model.c process.c status.c utf8.c))

PACKAGES += $(EXPORTER_PACKAGES)
PRODUCTS += $(EXPORTER)
TOOL_OBJECTS += $(STATE_READER_OBJECTS) $(STATUS_OBJECTS)

$(EXPORTER): $(call objects,$(wildcard exporter/*.c) tools/options.c tools/text.c plugin/util/parse.c)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(call libraries,$(EXPORTER_PACKAGES))

# The assembler embeds these, which the compiler's list of dependencies does not show.
$(call objects,exporter/site.c): $(wildcard exporter/page/*)
