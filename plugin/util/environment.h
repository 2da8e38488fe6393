/*
 * Changes to the environment, for libfabric and NCCL, which have no other way to be told. setenv()
 * may free the array that another thread's getenv() is walking. These leave that array alone, and
 * put a changed copy in its place for good. Calls must not overlap.
 */
#pragma once

#include <stdbool.h>

#include "plugin/util/log.h"

/* `entry` is "NAME=value", and must last. It hides any other value. Fails only for memory. */
bool environment_add(const char *entry);
/* Takes out that very entry, so a value that it hid shows again. */
void environment_remove(const char *entry);
/*
 * The value without white space at its ends, or empty if it is unset. NCCL before 2.30.3 leaves the
 * carriage return on a value from nccl.conf.
 */
struct line environment_text(const char *name);
/* For a switch that is off by default, as libfabric and NCCL read theirs. */
bool environment_is_on(const char *name);
/* Whether NCCL_PROTO is set and may turn on this protocol, such as "LL128". */
bool environment_enables_protocol(const char *protocol);
