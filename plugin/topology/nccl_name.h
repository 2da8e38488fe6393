/*
 * The name by which NCCL knows a device.
 *
 * From 2.29.7, NCCL lists its own InfiniBand devices beside a plugin's, and takes two devices with
 * one name for the same. So from ABI v11, which that release uses, names have a prefix. A device
 * that one of NCCL's settings names goes by the spelling there, with the prefix or without.
 */
#pragma once

#include <stdbool.h>

#define NCCL_NAME_PREFIX "rs-"

enum { NCCL_NAME_BYTES = 256 }; /* NCCL cuts a longer name, and then cannot find it again */

/* `name` is the device's own: its rails' labels, joined by '+'. */
void nccl_name_choose(char chosen[NCCL_NAME_BYTES], const char *name, int abi);

/* Whether NCCL_NET_FORCE_MERGE has this name, with the prefix or without. */
bool nccl_name_is_force_merged(const char *name);
