# A directory under tests/ has a build.mk of its own. It adds to TEST_PROGRAMS what tests/run.sh is
# to run, and to TEST_HELPERS what only has to be built.
TEST_PROGRAMS :=
TEST_HELPERS :=

# Recursive, so that only a build of the tests needs Check.
CHECK_LIBS = $(call libraries,check)
CHECK_MAIN := $(call objects,tests/support/suite.c)
PATTERN_OBJECTS := $(call objects,tests/support/pattern.c tools/run/pattern.c)
STREAM_OBJECTS := $(call objects,tests/support/stream.c tests/support/gpu_buffer.c) \
	$(PATTERN_OBJECTS) $(CLIENT_OBJECTS)

UNIT_SOURCES := $(wildcard tests/unit/*.c)
TEST_PROGRAMS += $(if $(UNIT_SOURCES),$(BUILD)/tests/unit)

$(BUILD)/tests/unit: $(call objects,$(UNIT_SOURCES)) $(CHECK_MAIN) $(PLUGIN_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(PLUGIN_LIBS) $(CHECK_LIBS)

# A plugin that speaks another version of the wire protocol.
OTHER_VERSION_PLUGIN := $(BUILD)/lib/other-version/libnccl-net-railscope.so

$(BUILD)/obj/other-version/wire.o: plugin/protocol/wire.c | $(BUILD)/packages-found
	$(call say,CC)
	$(Q)$(COMPILE) -DWIRE_VERSION=255 -c -o $@ $<

$(OTHER_VERSION_PLUGIN): $(filter-out %/wire.o,$(PLUGIN_OBJECTS)) $(BUILD)/obj/other-version/wire.o
	$(link_plugin)

include $(wildcard tests/*/build.mk)

.PHONY: test test-build test-run

# A make of its own follows the installation, because pkg-config's answers change with it.
test:
	@tools/packages.sh install test
	@$(MAKE) --no-print-directory -j$(shell nproc) test-run

test-build: $(PRODUCTS) $(TEST_PROGRAMS) $(TEST_HELPERS)

test-run: test-build
	@BUILD='$(BUILD)' SANITIZE='$(SANITIZE)' tests/run.sh $(TEST_PROGRAMS)

# Calls are checked in each program by itself, since two may define the same symbol.
LINT_CALLS := $(addprefix lint-calls-,PLUGIN PROVIDER EXPORTER TOOL)

.PHONY: lint-layers lint-cycles lint-includes $(LINT_CALLS)

lint: lint-layers lint-cycles

lint-layers:
	@tests/layers.sh

lint-cycles: lint-includes $(LINT_CALLS)

lint-includes:
	@tests/cycles.sh includes $(filter-out tests/%,$(call sources,*.[ch]))

.SECONDEXPANSION:
$(LINT_CALLS): lint-calls-%: $$($$*_OBJECTS)
	@tests/cycles.sh calls $^
