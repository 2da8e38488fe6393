PLUGIN := $(BUILD)/lib/libnccl-net-railscope.so
PLUGIN_SOURCES := $(wildcard plugin/*/*.c)

PACKAGES += libfabric libmnl
