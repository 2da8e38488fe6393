/*
 * Asynchronous events. Each context's async_fd is a FIFO beside the NIC's file, so that a test and
 * other processes can add to it.
 */
#pragma once

#include "tests/nic/mlx5/qp.h"

void events_open(struct ibv_context *context);
void events_close(const struct ibv_context *context);
/* The queue pair may be another process's. */
void events_raise(const struct nic *nic, const struct card_qp *qp, enum ibv_event_type type);
/* As ibv_destroy_qp does. It needs the process's lock, and lets go of it meanwhile. */
void events_wait_for_acks(const struct pair *pair);
