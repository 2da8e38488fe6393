/*
 * Exports one of the transports in NCCL's static library as a plugin, to measure against. The build
 * defines TRANSPORT as its hidden symbol, and ABI as the version of the table that NCCL uses
 * inside.
 */
#include "nccl_abi.h"

#define JOIN(stem, version)	 stem##version
#define VERSIONED(stem, version) JOIN(stem, version)

typedef struct VERSIONED(nccl_net_v, ABI) table;

extern const table TRANSPORT;

__attribute__((visibility("default"))) table VERSIONED(ncclNetPlugin_v, ABI);

__attribute__((constructor)) static void export_transport(void)
{
	VERSIONED(ncclNetPlugin_v, ABI) = TRANSPORT;
}
