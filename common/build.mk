# What the exporter and the railscope command share.
COMMON_OBJECTS := $(call objects,$(wildcard common/*.c) plugin/util/parse.c)

COMMON_PACKAGES := jansson glib-2.0 zlib

PACKAGES += $(COMMON_PACKAGES)
