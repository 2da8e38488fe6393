# The stand-in GPU, and Debian's builds of NCCL on it. See tests/nccl/README.md.
CUDA_OBJECTS := $(call objects,$(wildcard tests/nccl/cuda/*.c))
KERNEL_OBJECTS := $(call objects,$(wildcard tests/nccl/kernels/*.c) tests/nccl/glibc.c \
	tests/nccl/overrides.c)
NCCL_RANK_SOURCES := tests/nccl/rank.c tests/nccl/comm.c
NCCL_RANK_HEADERS := tests/nccl/comm.h tests/support/pattern.h

STANDIN_CUDA := $(BUILD)/tests/cuda/libcudart.so.12

# Each has a directory for each suite of Debian. Every build shares the downloads.
NCCL_DOWNLOADS := build/nccl
NCCL_BUILDS := $(BUILD)/tests/nccl

PRODUCTION_NEEDS += $(STANDIN_CUDA) $(BUILD)/tests/scratch nccl-releases $(NCCL_BUILDS)/declarations.ok

# $(call nccl_includes,PATH/nccl.h) compiles against that header, with no need of a CUDA toolkit.
nccl_includes = -Itests/nccl/cuda $(call nccl_system_include,$(1))
nccl_system_include = $(addprefix -isystem ,$(filter-out /usr/include/,$(dir $(1))))

# $(call run_suite,DIRECTORY) runs a pytest suite that borrows the harness and fixtures of tests/e2e.
run_suite = BUILD='$(BUILD)' TEST_SUITE=$(1) TEST_JOBS=$${TEST_JOBS:-2} \
	PYTHONPATH=tests/e2e:tests/nccl PYTEST_PLUGINS=e2e_fixtures tests/run.sh

# Nothing but NCCL calls most of these functions, so they have no prototypes.
$(CUDA_OBJECTS) $(KERNEL_OBJECTS): WARNINGS += -Wno-missing-prototypes
$(CUDA_OBJECTS) $(KERNEL_OBJECTS): COMPILE += -fvisibility=default

# It is also the driver and NVML, which NCCL and the plugin open by name.
$(STANDIN_CUDA): $(CUDA_OBJECTS) tests/nccl/cuda/exports.map
	$(call say,LINK)
	$(Q)$(LINK) -shared -o $@ $(CUDA_OBJECTS) -Wl,-soname,$(@F),-z,nodelete \
		-Wl,--version-script=tests/nccl/cuda/exports.map
	@ln -sf $(@F) $(@D)/libcuda.so.1 && ln -sf $(@F) $(@D)/libnvidia-ml.so.1

$(BUILD)/tests/scratch: tests/nccl/scratch.c $(SCRATCH_OBJECTS) $(STANDIN_CUDA)
	$(call say,LINK)
	$(Q)$(COMPILE) -Itests/nccl/cuda $(LDFLAGS) -o $@ $(filter-out %.h,$^) -ldl

$(BUILD)/tidy/tests/nccl/scratch.ok: TIDY_FLAGS = -Itests/nccl/cuda

$(NCCL_DOWNLOADS)/%/version:
	@tests/nccl/install.sh $* $(@D)

# Without --no-relax, Debian 12's linker rewrites one of the newer relocations wrongly. Symbols are
# bound lazily, so the stand-in needs only those that NCCL calls.
$(NCCL_BUILDS)/%/libnccl.so.2: $(NCCL_DOWNLOADS)/%/version $(KERNEL_OBJECTS) | $(STANDIN_CUDA)
	$(call say,LINK)
	$(Q)$(LINK) -shared -o $@ -Wl,-soname,$(@F),--no-relax,-z,lazy $(KERNEL_OBJECTS) \
		-Wl,--whole-archive $(<D)/libnccl_static.a -Wl,--no-whole-archive \
		$(STANDIN_CUDA) -l:libstdc++.so.6 -lm

# An old-style rpath holds for the look-ups of NCCL and the plugin too, and comes before
# LD_LIBRARY_PATH, which may lead to a real CUDA or NCCL.
$(NCCL_BUILDS)/%/rank: $(NCCL_RANK_SOURCES) $(NCCL_RANK_HEADERS) $(PATTERN_OBJECTS) \
		$(NCCL_BUILDS)/%/libnccl.so.2
	$(call say,LINK)
	$(Q)$(COMPILE) $(call nccl_includes,$(NCCL_DOWNLOADS)/$*/nccl.h) $(LDFLAGS) -o $@ \
		$(filter-out %.h,$^) $(STANDIN_CUDA) $(call libraries,jansson) \
		-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,'$$ORIGIN:$$ORIGIN/../../cuda'

# The verdict says whether the tests can use the suite's NCCL. A build that the stand-in does not
# know may well fail to link, so the script makes the rank itself.
$(NCCL_BUILDS)/%/verdict: $(NCCL_DOWNLOADS)/%/version tests/nccl/judge.sh $(STANDIN_CUDA) \
		$(KERNEL_OBJECTS) $(NCCL_RANK_SOURCES) $(NCCL_RANK_HEADERS) $(PATTERN_OBJECTS)
	+@MAKE='$(MAKE)' BUILD='$(BUILD)' tests/nccl/judge.sh $< $(@D)

# Testing lags behind sid, so it may still have a build that the stand-in knows.
.PHONY: nccl-releases
nccl-releases: $(NCCL_BUILDS)/trixie/verdict $(NCCL_BUILDS)/sid/verdict
	@grep -q '^known' $(NCCL_BUILDS)/sid/verdict || \
		$(MAKE) --no-print-directory $(NCCL_BUILDS)/testing/verdict

# Where NCCL's headers are installed, `make` checks include/nccl_abi.h against them, and
# `make test-production` checks it against trixie's.
NCCL_HEADER := $(firstword $(wildcard $(addsuffix /include/nccl.h,$(NCCL_HOME) $(CUDA_HOME) \
	/usr/local /usr)))

define check_declarations
	$(call say,CHECK)
	$(Q)$(CC) $(LANGUAGE) $(call nccl_includes,$<) -idirafter tests/nccl/unshipped \
		-fsyntax-only tests/nccl/declarations.c
	@touch $@
endef

PRODUCTS += $(if $(NCCL_HEADER),$(BUILD)/nccl-declarations.ok)

$(BUILD)/nccl-declarations.ok: $(NCCL_HEADER) tests/nccl/declarations.c include/nccl_abi.h
	$(check_declarations)

$(NCCL_BUILDS)/declarations.ok: $(NCCL_DOWNLOADS)/trixie/version tests/nccl/declarations.c \
		include/nccl_abi.h
	$(check_declarations)

TIDY_HEADER := $(firstword $(wildcard $(NCCL_DOWNLOADS)/sid/nccl.h) $(NCCL_HEADER))
TIDY_WITH_HEADER := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(NCCL_RANK_SOURCES) tests/nccl/declarations.c)

ifdef TIDY_HEADER
$(TIDY_WITH_HEADER): TIDY_FLAGS = $(call nccl_includes,$(TIDY_HEADER)) \
	-idirafter tests/nccl/unshipped
else
$(TIDY_WITH_HEADER): $(BUILD)/tidy/%.ok: %.c
	@echo "clang-tidy leaves out $<: there is no nccl.h (make test-production installs one)."
endif
