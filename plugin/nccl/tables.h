/* Those of the exported tables that the alias exports too. */
#pragma once

#include "nccl_abi.h"

extern const struct nccl_net_v11 ncclNetPlugin_v11;
extern const struct nccl_net_v12 ncclNetPlugin_v12;
