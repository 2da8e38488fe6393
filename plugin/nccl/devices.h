/* NCCL's calls about devices, as the newest ABI spells them. */
#pragma once

#include "nccl_abi.h"

enum nccl_result call_devices(int *count);
enum nccl_result call_properties(int device, struct nccl_properties_v12 *properties);
/* `room` is how many devices the list has in the caller's version. */
enum nccl_result call_merge(int *merged, const int *devices, int count, size_t room);
