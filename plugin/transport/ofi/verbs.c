/*
 * What `verbs;ofi_rxm` needs that libfabric's interface cannot ask for; docs/verbs.md has the
 * reasons. rdma-core is found at run time, so that a host without it can still load the plugin.
 */
#include "plugin/transport/ofi/provider.h"

#include <infiniband/verbs.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/util/parse.h"

/* RxM's constants and defaults. No attribute in fi_info changes any of them. */
enum {
	RXM_COMPLETIONS_PER_PEER = 256,
	RXM_UNIVERSE = 1024,
	RXM_POOLED_BUFFERS = 2 * 1024, /* for sending and for receiving */
	RXM_BUFFER_BYTES = 16 * KIB,
	RXM_BUFFER_OVERHEAD = 640,
};

static struct {
	typeof(&ibv_get_device_list) ibv_get_device_list;
	typeof(&ibv_free_device_list) ibv_free_device_list;
	typeof(&ibv_open_device) ibv_open_device;
	typeof(&ibv_close_device) ibv_close_device;
	typeof(&ibv_query_device) ibv_query_device;
} verbs;

static bool load_verbs(void)
{
	void *library = dlopen("libibverbs.so.1", RTLD_LAZY);

	return library && FIND_FUNCTION(library, verbs, ibv_get_device_list) &&
	       FIND_FUNCTION(library, verbs, ibv_free_device_list) &&
	       FIND_FUNCTION(library, verbs, ibv_open_device) &&
	       FIND_FUNCTION(library, verbs, ibv_close_device) &&
	       FIND_FUNCTION(library, verbs, ibv_query_device);
}

/* How many peers one completion queue of this device has room for. 0 for EFA, and on failure. */
static int peers_that_fit(struct ibv_device *device)
{
	bool connected = device->transport_type == IBV_TRANSPORT_IB ||
			 device->transport_type == IBV_TRANSPORT_IWARP;
	struct ibv_context *context = connected ? verbs.ibv_open_device(device) : NULL;
	struct ibv_device_attr limits;

	if (!context)
		return 0;

	int error = verbs.ibv_query_device(context, &limits);

	verbs.ibv_close_device(context);
	return error ? 0 : limits.max_cqe / RXM_COMPLETIONS_PER_PEER;
}

/* By the ablest device: a small one that the job may never use must not hold back the others. */
static int largest_universe(void)
{
	struct ibv_device **devices = verbs.ibv_get_device_list(NULL);
	int most = 0;

	if (!devices)
		return 0;
	for (struct ibv_device **device = devices; *device && most < RXM_UNIVERSE; device++) {
		int peers = peers_that_fit(*device);

		most = MAX(most, peers);
	}
	verbs.ibv_free_device_list(devices);
	return most;
}

int verbs_fitting_universe(void)
{
	int peers = !access("/dev/infiniband", F_OK) && load_verbs() ? largest_universe() : 0;

	return peers < RXM_UNIVERSE ? peers : 0;
}

void *verbs_library(const struct nic *nic)
{
	if (strcmp(nic->provider->name, "verbs;ofi_rxm") != 0)
		return NULL;
	return dlopen("librdmacm.so.1", RTLD_LAZY | RTLD_NOLOAD);
}

size_t verbs_endpoint_bytes(const struct nic *nic)
{
	const char *chosen = getenv("FI_OFI_RXM_BUFFER_SIZE");
	int buffer = RXM_BUFFER_BYTES;

	if (!verbs_library(nic))
		return 0;
	if (chosen)
		integer_parse(chosen, 0, INT_MAX, &buffer);
	return RXM_POOLED_BUFFERS * ((size_t)buffer + RXM_BUFFER_OVERHEAD);
}
