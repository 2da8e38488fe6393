# make test-nccl runs real NCCL through the plugin, over a stand-in for CUDA. See docs/nccl.md.
CONDA_NCCL := $(abspath build/nccl/conda)
CONDA_HEADER := $(CONDA_NCCL)/include/nccl.h
STANDIN_OBJECTS := $(call objects,$(wildcard tests/nccl/cuda/*.c))
STANDIN := $(BUILD)/tests/nccl/libcudart.so.11.0

# $(call nccl_includes,PATH/nccl.h) compiles against that header, with no need of a CUDA toolkit.
nccl_includes = -Itests/nccl/cuda $(call nccl_system_include,$(1))
nccl_system_include = $(addprefix -isystem ,$(filter-out /usr/include/,$(dir $(1))))

# $(call run_suite,DIRECTORY) runs a pytest suite that borrows the harness and fixtures of tests/e2e.
run_suite = BUILD='$(BUILD)' TEST_SUITE=$(1) TEST_JOBS=$${TEST_JOBS:-2} \
	PYTHONPATH=tests/e2e:tests/nccl PYTEST_PLUGINS=e2e_fixtures tests/run.sh

.PHONY: test-nccl test-nccl-run

test-nccl:
	@tools/packages.sh install test
	@$(MAKE) --no-print-directory -j$(shell nproc) test-nccl-run

test-nccl-run: all $(BUILD)/tests/state-json $(BUILD)/tests/nccl/rank \
		$(BUILD)/tests/nccl/declarations.ok
	@$(call run_suite,tests/nccl)

$(CONDA_HEADER):
	tests/nccl/install.sh $(CONDA_NCCL)

# Nothing but NCCL calls most of these functions, so they have no prototypes.
$(STANDIN_OBJECTS): WARNINGS += -Wno-missing-prototypes
$(STANDIN_OBJECTS): COMPILE += -fvisibility=default

# It is also the driver and NVML, which NCCL opens by name.
$(STANDIN): $(STANDIN_OBJECTS) tests/nccl/cuda/exports.map
	$(call say,LINK)
	$(Q)$(LINK) -shared -o $@ $(STANDIN_OBJECTS) -Wl,-soname,$(@F) \
		-Wl,--version-script=tests/nccl/cuda/exports.map
	@ln -sf $(@F) $(@D)/libcuda.so && ln -sf $(@F) $(@D)/libnvidia-ml.so.1

$(call objects,tests/nccl/rank.c): $(CONDA_HEADER)
$(call objects,tests/nccl/rank.c): COMPILE += $(call nccl_includes,$(CONDA_HEADER))

# An old-style rpath holds for NCCL's own look-ups too, and comes before LD_LIBRARY_PATH.
$(BUILD)/tests/nccl/rank: $(call objects,tests/nccl/rank.c) $(PATTERN_OBJECTS) $(STANDIN)
	$(call say,LINK)
	$(Q)$(LINK) -o $@ $^ $(CONDA_NCCL)/lib/libnccl.so.2 $(call libraries,jansson) \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN:$(CONDA_NCCL)/lib'

# Where NCCL's headers are installed, `make` checks include/nccl_abi.h against them, and test-nccl
# checks it against those that it installs.
NCCL_HEADER := $(firstword $(wildcard $(addsuffix /include/nccl.h,$(NCCL_HOME) $(CUDA_HOME) \
	/usr/local /usr)))

define check_declarations
	$(call say,CHECK)
	$(Q)$(CC) $(LANGUAGE) $(call nccl_includes,$<) -fsyntax-only tests/nccl/declarations.c
	@touch $@
endef

PRODUCTS += $(if $(NCCL_HEADER),$(BUILD)/nccl-declarations.ok)

$(BUILD)/nccl-declarations.ok: $(NCCL_HEADER) tests/nccl/declarations.c include/nccl_abi.h
	$(check_declarations)

$(BUILD)/tests/nccl/declarations.ok: $(CONDA_HEADER) tests/nccl/declarations.c include/nccl_abi.h
	$(check_declarations)

TIDY_HEADER := $(firstword $(wildcard $(CONDA_HEADER)) $(NCCL_HEADER))
TIDY_WITH_HEADER := $(BUILD)/tidy/tests/nccl/rank.ok $(BUILD)/tidy/tests/nccl/declarations.ok

ifdef TIDY_HEADER
$(TIDY_WITH_HEADER): TIDY_FLAGS = $(call nccl_includes,$(TIDY_HEADER))
else
$(TIDY_WITH_HEADER): $(BUILD)/tidy/%.ok: %.c
	@echo "clang-tidy leaves out $<: there is no nccl.h (make test-nccl installs one)."
endif
