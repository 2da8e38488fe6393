/* A change of a NIC's counters, as the commands' JSON reports have it. */
#pragma once

#include <jansson.h>

#include "nic_counters.h"

/* It may be untrusted. `counts` has each counter that the NIC has, moved or not. */
json_t *nic_change_json(const struct nic_change *change);
