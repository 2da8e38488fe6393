# The plugin's own objects over a simulated provider; docs/simulation.md explains it. libfabric is
# not linked, and stand_ins.c takes the place of the four files that ask the kernel for something.
TEST_PROGRAMS += $(BUILD)/tests/sim

SIM_REPLACES := plugin/base/clock.c plugin/base/random.c plugin/core/timer.c plugin/rail/route.c
SIM_WRAPS := $(addprefix -Wl$(comma)--wrap=,malloc calloc realloc free dlopen dlsym)

$(BUILD)/tests/sim: $(call objects,$(wildcard tests/sim/*.c tests/sim/*/*.c)) $(PATTERN_OBJECTS) \
		$(filter-out $(call objects,$(SIM_REPLACES)),$(PLUGIN_OBJECTS))
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(SIM_WRAPS) $(filter-out -lfabric,$(PLUGIN_LIBS))
