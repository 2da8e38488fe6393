/* Whether a NIC can reach GPU memory, judged as NCCL judges it. */
#pragma once

#include "plugin/gpu/cuda.h"
#include "plugin/transport/verbs/library.h"

struct gpu_abilities verbs_assess_gpu(struct ibv_pd *domain);
