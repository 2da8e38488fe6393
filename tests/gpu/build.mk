# make test-gpu runs the installed NCCL through the plugin, on a real GPU. See tests/nccl/README.md.
.PHONY: test-gpu

GPU_RANK := $(BUILD)/tests/gpu/rank
GPU_SCRATCH := $(BUILD)/tests/gpu/scratch
SCRATCH_OBJECTS := $(call objects,plugin/gpu/cuda.c plugin/gpu/scratch.c)

# Recursive, because tests/nccl/build.mk is read after this file.
GPU_TOOLKIT = $(and $(NCCL_HEADER),$(wildcard $(CUDA_HOME)/include/cuda_runtime.h))
GPU_LIBRARY_DIRS = $(realpath $(foreach root,$(dir $(NCCL_HEADER)).. $(CUDA_HOME),$(root)/lib64 $(root)/lib))
GPU_LIBRARY_PATH = $(foreach dir,$(GPU_LIBRARY_DIRS),-L$(dir) -Wl$(comma)-rpath,$(dir))

# Skipping everything is no failure here, unless CI is set.
test-gpu:
	@tools/packages.sh install test
	@$(MAKE) --no-print-directory -j$(shell nproc) all $(if $(GPU_TOOLKIT),$(GPU_RANK) $(GPU_SCRATCH))
	@TEST_JOBS=1; $(call run_suite,tests/gpu) || \
		{ [ -z "$$CI" ] && ! grep -qvx skipped $(BUILD)/test-results/pytest.outcomes; }

$(GPU_RANK): $(wildcard tests/nccl/*.h) tests/nccl/rank.c tests/nccl/comm.c $(PATTERN_OBJECTS)
	$(call say,LINK)
	$(Q)$(COMPILE) $(call nccl_system_include,$(NCCL_HEADER)) -isystem $(CUDA_HOME)/include $(LDFLAGS) \
		-o $@ $(filter-out %.h,$^) \
		$(GPU_LIBRARY_PATH) -lnccl -lcudart $(call libraries,jansson)

$(GPU_SCRATCH): tests/nccl/scratch.c $(SCRATCH_OBJECTS)
	$(call say,LINK)
	$(Q)$(COMPILE) -isystem $(CUDA_HOME)/include $(LDFLAGS) -o $@ $(filter-out %.h,$^) \
		$(GPU_LIBRARY_PATH) -lcudart -ldl
