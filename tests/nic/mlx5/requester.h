/*
 * The sending half of reliable queue pairs: order, retries and time-outs. As on EFA there is no
 * thread, and requests move whenever their process posts or polls. All need the process's lock.
 */
#pragma once

#include "tests/nic/mlx5/request.h"

void requester_post(struct request *request);
void requester_progress(void);
/* Drops the queue pair's requests, with no completion. */
void requester_cancel(struct pair *pair);
