# make test-gpu runs the installed NCCL through the plugin, on a real GPU. See docs/nccl.md.
.PHONY: test-gpu

GPU_RANK := $(BUILD)/tests/gpu/rank

# Recursive, because tests/nccl/build.mk is read after this file.
GPU_TOOLKIT = $(and $(NCCL_HEADER),$(wildcard $(CUDA_HOME)/include/cuda_runtime.h))
GPU_LIBRARY_DIRS = $(realpath $(foreach root,$(dir $(NCCL_HEADER)).. $(CUDA_HOME),$(root)/lib64 $(root)/lib))

# Skipping everything is no failure here, unless CI is set.
test-gpu:
	@tools/packages.sh install test
	@$(MAKE) --no-print-directory -j$(shell nproc) all $(if $(GPU_TOOLKIT),$(GPU_RANK))
	@TEST_JOBS=1; $(call run_suite,tests/gpu) || \
		{ [ -z "$$CI" ] && ! grep -qvx skipped $(BUILD)/test-results/pytest.outcomes; }

$(GPU_RANK): $(wildcard tests/nccl/*.h) tests/nccl/rank.c tests/nccl/comm.c $(PATTERN_OBJECTS)
	$(call say,LINK)
	$(Q)$(COMPILE) $(call nccl_system_include,$(NCCL_HEADER)) -isystem $(CUDA_HOME)/include $(LDFLAGS) \
		-o $@ $(filter-out %.h,$^) \
		$(foreach dir,$(GPU_LIBRARY_DIRS),-L$(dir) -Wl,-rpath,$(dir)) \
		-lnccl -lcudart $(call libraries,jansson)
