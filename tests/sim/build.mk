# The plugin's own objects over a simulated provider; tests/sim/README.md explains it. libfabric is
# not linked, and stand_ins.c, timer.c and watcher.c replace the files that ask the kernel or a real
# NIC for something.
TEST_PROGRAMS += $(BUILD)/tests/sim

SIM_REPLACES := plugin/util/clock.c plugin/util/random.c plugin/runtime/timer.c plugin/transport/ofi/efa.c \
	plugin/transport/ofi/startup.c plugin/topology/route.c plugin/transport/ofi/dial.c plugin/health/link.c \
	plugin/transport/ofi/interfaces.c plugin/nics/watcher.c
SIM_WRAPS := $(addprefix -Wl$(comma)--wrap=,malloc calloc realloc aligned_alloc free tsearch mmap \
	fcntl getrlimit dlopen dlsym merges_restore reach_of)
SIM_LIBS = $(SIM_WRAPS) $(ORIGINS_WRAPS) $(filter-out -lfabric,$(PLUGIN_LIBS))

# All but its main(), which the fuzzers replace.
SIM_OBJECTS := $(PATTERN_OBJECTS) $(filter-out $(call objects,$(SIM_REPLACES)),$(PLUGIN_OBJECTS)) \
	$(call objects,tests/origins/origins.c \
		$(filter-out %/main.c,$(wildcard tests/sim/*.c tests/sim/*/*.c)))

$(BUILD)/tests/sim: $(call objects,tests/sim/main.c) $(SIM_OBJECTS)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(SIM_LIBS)
