#pragma once

#include "tests/nic/mlx5/request.h"

/* Delivers or loses it at once, and ends the request. Its sender never learns which. */
void datagram_send(struct request *request);
