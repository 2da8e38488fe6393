/* The profiler's tables. They can be written, for the sake of plugin/profiler/forward.c. */
#pragma once

#include "nccl_abi.h"

extern struct nccl_profiler_v5 ncclProfiler_v5;
extern struct nccl_profiler_v4 ncclProfiler_v4;
extern struct nccl_profiler_v2 ncclProfiler_v3, ncclProfiler_v2;
