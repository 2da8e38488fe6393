# The stand-in GPU, and real NCCL on it. See docs/nccl.md.
CUDA_OBJECTS := $(call objects,$(wildcard tests/nccl/cuda/*.c))
STANDIN_CUDA := $(BUILD)/tests/cuda/libcudart.so.12
PRODUCTION_NEEDS += $(STANDIN_CUDA)

# $(call nccl_includes,PATH/nccl.h) compiles against that header, with no need of a CUDA toolkit.
nccl_includes = -Itests/nccl/cuda $(call nccl_system_include,$(1))
nccl_system_include = $(addprefix -isystem ,$(filter-out /usr/include/,$(dir $(1))))

# $(call run_suite,DIRECTORY) runs a pytest suite that borrows the harness and fixtures of tests/e2e.
run_suite = BUILD='$(BUILD)' TEST_SUITE=$(1) TEST_JOBS=$${TEST_JOBS:-2} \
	PYTHONPATH=tests/e2e:tests/nccl PYTEST_PLUGINS=e2e_fixtures tests/run.sh

# Nothing but NCCL calls most of these functions, so they have no prototypes.
$(CUDA_OBJECTS): WARNINGS += -Wno-missing-prototypes
$(CUDA_OBJECTS): COMPILE += -fvisibility=default

# It is also the driver and NVML, which NCCL and the plugin open by name.
$(STANDIN_CUDA): $(CUDA_OBJECTS) tests/nccl/cuda/exports.map
	$(call say,LINK)
	$(Q)$(LINK) -shared -o $@ $(CUDA_OBJECTS) -Wl,-soname,$(@F),-z,nodelete \
		-Wl,--version-script=tests/nccl/cuda/exports.map
	@ln -sf $(@F) $(@D)/libcuda.so.1 && ln -sf $(@F) $(@D)/libnvidia-ml.so.1

# Where NCCL's headers are installed, `make` checks include/nccl_abi.h against them.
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

TIDY_HEADER := $(NCCL_HEADER)
TIDY_WITH_HEADER := $(BUILD)/tidy/tests/nccl/rank.ok $(BUILD)/tidy/tests/nccl/declarations.ok

ifdef TIDY_HEADER
$(TIDY_WITH_HEADER): TIDY_FLAGS = $(call nccl_includes,$(TIDY_HEADER))
else
$(TIDY_WITH_HEADER): $(BUILD)/tidy/%.ok: %.c
	@echo "clang-tidy leaves out $<: there is no nccl.h."
endif
