STATE_READER_OBJECTS := $(call objects,exporter/reader.c)

TOOL_OBJECTS += $(STATE_READER_OBJECTS)
