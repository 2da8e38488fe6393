/*
 * Another vendor's plugin, for the commands that verify data: it has only ABI v8, passes every call
 * to the plugin that TAMPER_PLUGIN names, and damages one byte of each message that it sends.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#include "nccl_abi.h"

__attribute__((visibility("default"))) struct nccl_net_v8 ncclNetPlugin_v8;

static const struct nccl_net_v8 *honest;

static enum nccl_result damage_and_send(void *conn, void *data, int size, int tag, void *memory,
					void **request)
{
	if (size)
		((unsigned char *)data)[size - 1] = 0x7e;
	return honest->isend(conn, data, size, tag, memory, request);
}

__attribute__((constructor)) static void wrap(void)
{
	void *library = dlopen(getenv("TAMPER_PLUGIN"), RTLD_NOW | RTLD_LOCAL);

	honest = library ? dlsym(library, "ncclNetPlugin_v8") : NULL;
	if (!honest || honest == &ncclNetPlugin_v8)
		errx(EXIT_FAILURE, "TAMPER_PLUGIN names no plugin");
	ncclNetPlugin_v8 = *honest;
	ncclNetPlugin_v8.name = "Tamper";
	ncclNetPlugin_v8.isend = damage_and_send;
}
