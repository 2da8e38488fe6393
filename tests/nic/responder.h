/* What a NIC does with a request that reaches it. The requester's process does that work. */
#pragma once

#include "tests/nic/wire.h"

/*
 * `local` is the request's own memory, in one piece. Without `completes`, a write only places its
 * payload. The target NIC is locked.
 */
enum efa_status respond(const struct work *work, void *local, bool completes);
