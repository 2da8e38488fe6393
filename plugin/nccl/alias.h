/*
 * After their last communicator, NCCL 2.28 to 2.30.2 forget NCCL_NET_PLUGIN, and their next init
 * opens libnccl-net.so. The loader answers that with any loaded library of that soname, before it
 * searches for a file. So the plugin loads one, the alias, which exports the plugin's own tables.
 * The alias's file has another name and a directory of its own, so no other job finds it.
 */
#pragma once

#include "nccl_abi.h"

/* Does nothing while a library of that name is loaded. A failure only goes to the log. */
void alias_load(const struct nccl_net_v11 *v11, const struct nccl_net_v12 *v12,
		const struct nccl_profiler_v5 *profiler);
