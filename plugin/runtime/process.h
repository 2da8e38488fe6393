/* What all communicators share: the settings, the devices, the state file and the timer. */
#pragma once

#include "plugin/core/comm.h"

/* NCCL's init. `comm` is NULL before v11, where process_thread_comm() stands in. */
enum nccl_result process_init(int abi, nccl_logger logger, uint64_t id, struct comm **comm);
void process_finalize(struct comm *comm);
/* The calling thread's own communicator, made at first use. Warns if it fails. */
struct comm *process_thread_comm(void);
/* Its place on this device, made at first use. Warns if that fails. */
struct binding *process_bind(struct comm *comm, const struct device *device);

/* 0 until an init has succeeded. */
unsigned process_device_count(void);
/* Returns the merged device, or -1 with the reason in the log. */
int process_merge_devices(const int *devices, int count);
/* Warns if there is none such. */
const struct device *process_device(int index);
const char *process_nccl_name(const struct device *device);
