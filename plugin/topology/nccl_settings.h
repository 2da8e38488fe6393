/* The choices that some NICs need of NCCL, which it takes only from its environment. */
#pragma once

#include "plugin/topology/catalog.h"

/*
 * Sets those that the catalog's devices need and the user has not set, and lists them in its
 * `nccl_settings`. NCCL reads them later in the same init. Fails, with the catalog's `error`, if
 * the user's own choice would corrupt data.
 */
bool nccl_settings_apply(struct catalog *catalog);
