/* NCCL 2.19 to 2.23 install nccl_net.h without this header, which it includes. */
#pragma once

typedef int ncclNetDeviceType;
typedef struct offload_handle ncclNetDeviceHandle_v7_t, ncclNetDeviceHandle_v8_t;
