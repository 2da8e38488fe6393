/* The providers of all back ends, and their order. */
#include <stdlib.h>

#include "plugin/transport/nic.h"
#include "plugin/util/environment.h"

/*
 * Debian's 1.17 calls `net` what later releases call `tcp`, and the two interoperate.
 * `tcp;ofi_rxm` is left out, because it crashes in a close under a half-received write.
 */
const struct provider providers[] = {
	{"efa-direct", ",efa-direct,efa,", .kind = PROVIDER_RDMA},
	{"efa", ",efa,", .kind = PROVIDER_RDMA},
	{"cxi", ",cxi,", .kind = PROVIDER_RDMA},
	{"verbs", ",verbs,verbs;ofi_rxm,", .kind = PROVIDER_RDMA, .filter_variable = "NCCL_IB_HCA",
	 .back_end = BACK_END_VERBS},
	{"tcp", ",tcp,net,", .kind = PROVIDER_IP, .filter_variable = "NCCL_SOCKET_IFNAME"},
	{"net", ",net,tcp,", .kind = PROVIDER_IP, .filter_variable = "NCCL_SOCKET_IFNAME"},
	{"shm", ",shm,", .kind = PROVIDER_LOCAL},
	{0},
};

const struct provider *provider_named(enum back_end back_end, const char *name)
{
	for (const struct provider *provider = providers; provider->name; provider++) {
		if (provider->back_end == back_end && strcmp(provider->name, name) == 0)
			return provider;
	}
	return NULL;
}

bool provider_is_declined(const char *name)
{
	struct line filter = environment_text("FI_PROVIDER");

	return filter.length && (*filter.s == '^') == !!strcasestr(filter.s, name);
}

static int compare_nics(const void *left, const void *right)
{
	const struct nic *a = left, *b = right;

	if (a->provider != b->provider)
		return a->provider < b->provider ? -1 : 1;
	return strverscmp(a->name, b->name);
}

void nic_list_sort(struct nic_list *list)
{
	if (list->count)
		qsort(list->nics, list->count, sizeof(*list->nics), compare_nics);
}
