/*
 * A library of its own, whose soname is libnccl-net.so. The plugin loads it and fills these in;
 * plugin/nccl/alias.h says why. It links to nothing, so it cannot bring in another copy of the
 * plugin.
 */
#include "nccl_abi.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED struct nccl_net_v11 ncclNetPlugin_v11;
EXPORTED struct nccl_net_v12 ncclNetPlugin_v12;
EXPORTED struct nccl_profiler_v5 ncclProfiler_v5;
