# make fuzz [DURATION=seconds for each] [RUNS=n] [SEED=n] [TARGETS=...]; docs/internals/testing.md explains it.
# make test-fuzz is the short run, with a fixed seed and count.
FUZZ_TARGETS := wire handle state settings
FUZZ_CC ?= clang

.PHONY: fuzz test-fuzz fuzz-build

# A make of its own, with another compiler, follows the installation.
fuzz test-fuzz:
	@tools/packages.sh install fuzz
	@$(MAKE) --no-print-directory -j$(shell nproc) fuzz-build BUILD='$(BUILD)/fuzz' CC='$(FUZZ_CC)' \
		CFLAGS='-O1 -gline-tables-only' SANITIZE=address,undefined WERROR= FUZZING=1
	@DURATION='$(DURATION)' RUNS='$(RUNS)' SEED='$(SEED)' tests/fuzz/run.sh \
		$(if $(filter test-fuzz,$@),--short) '$(BUILD)/fuzz' $(or $(TARGETS),$(FUZZ_TARGETS))

ifdef FUZZING
fuzz-build: $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz-%) $(BUILD)/tests/fuzz-seeds

# That check's comparisons are traced like any other, which slows the search and misleads it.
INSTRUMENT += -fno-sanitize=pointer-overflow

# Only the product's code guides the search.
$(foreach part,plugin common exporter tools,$(BUILD)/obj/$(part)/%.o): INSTRUMENT += -fsanitize=fuzzer-no-link

# Linked by itself first, so that the wraps catch no call of libFuzzer's or of the sanitizers'.
FUZZ_SCENE := $(BUILD)/obj/tests/fuzz/simulation.o
FUZZ_SCENE_LIBS = $(filter-out -lfabric,$(PLUGIN_LIBS))

# This file is read before the simulation's.
.SECONDEXPANSION:
$(FUZZ_SCENE): $(call objects,tests/fuzz/scene.c) $$(SIM_OBJECTS)
	$(call say,LINK)
	$(Q)$(CC) -r -nostdlib -o $@ $^ $(SIM_WRAPS) $(ORIGINS_WRAPS) -Wl,--wrap=dispatch

$(BUILD)/tests/fuzz-seeds: $(call objects,tests/fuzz/seeds.c) $(FUZZ_SCENE)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(FUZZ_SCENE_LIBS)

$(BUILD)/tests/fuzz-%: $(call objects,tests/fuzz/fuzz_%.c) $(FUZZ_SCENE)
	$(call say,LINK)
	$(Q)$(LINK) -fsanitize=fuzzer -o $@ $^ $(FUZZ_SCENE_LIBS)

$(BUILD)/tests/fuzz-state: $(COMMON_OBJECTS) $(NIC_OBJECTS) \
		$(call objects,tests/fuzz/fuzz_state.c exporter/exposition.c exporter/samples.c \
			$(wildcard tools/why/*.c tools/job/*.c) $(addprefix tracepoints/,reader.c decode.c path_list.c) \
			$(addprefix tools/,nic_json.c report.c run/allocate.c run/hostlist.c top/view.c trace/input.c trace/provider_errors.c \
				trace/words.c))
	$(call say,LINK)
	$(Q)$(LINK) -fsanitize=fuzzer -o $@ $^ $(call libraries,$(COMMON_PACKAGES) $(TOOL_PACKAGES) babeltrace2) -lm
endif
