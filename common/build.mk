# What the exporter and the railscope command share.
COMMON_OBJECTS := $(call objects,$(wildcard common/*.c) plugin/util/parse.c)

PACKAGES += jansson
