/* The receiving half of reliable queue pairs. The requester's process does this work. */
#pragma once

#include "tests/nic/mlx5/request.h"

/*
 * Sets the request's `delivered` and `status` if the target deals with it. Returns whether an
 * answer comes back, which without `delivered` says that no receive is posted. No NIC is locked.
 */
bool respond_reliably(struct request *request, struct nic *to, void *local);
