#include "tools/check/gpu_trials.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/transport/nic.h"
#include "plugin/util/numbers.h"
#include "tools/run/arena.h"
#include "tools/run/pattern.h"

/* Above the size that is copied, so that the NIC itself writes and reads. */
enum { TRIAL_BYTES = 64 << 10, GPUS_MAX = 64 };
/* /sys/devices/ROOT_COMPLEX/PORT/: what shares that much has a switch in common. */
enum { SWITCH_DEPTH = 5 };

static int shared_depth(const char *a, const char *b)
{
	int depth = 0;

	for (; *a && *a == *b; a++, b++)
		depth += *a == '/';
	return depth;
}

/* -1 for a device that takes no GPU memory. */
static int nearness(struct rank *rank, unsigned device, const char *gpu_path)
{
	rank->device = (int)device;
	if (!rank_read_properties(rank) || !(rank->properties.ptr_support & NCCL_MEMORY_CUDA))
		return -1;
	return shared_depth(rank->properties.pci_path ?: "", gpu_path);
}

/* Its directory in /sys/devices, or empty if there is no GPU of that number. */
static struct text gpu_pci_path(int gpu)
{
	char id[GPU_BUS_ID_BYTES] = "", path[PATH_MAX];

	if (!gpu_bus_id(gpu, id))
		return (struct text){""};
	for (char *at = id; *at; at++)
		*at = (char)tolower((unsigned char)*at);

	struct text link = text_format("/sys/bus/pci/devices/%s", id);

	return realpath(link.s, path) ? text_safe(path, SIZE_MAX) : link;
}

/*
 * A GPU uses its nearest devices, so a storage NIC is not tried. A device that is nearest to
 * several GPUs is tried with the first of those that are nearest to it. Returns false if there is
 * no such GPU.
 */
static bool pair_gpu(struct gpu_pairing *pairing, struct rank *rank, unsigned devices, int gpu)
{
	struct text path = gpu_pci_path(gpu);
	int best = 0;

	if (!*path.s)
		return false;
	for (unsigned device = 0; device < devices; device++)
		best = MAX(best, nearness(rank, device, path.s));
	for (unsigned device = 0; device < devices; device++) {
		if (nearness(rank, device, path.s) == best && best + 1 > pairing->claims[device]) {
			pairing->claims[device] = best + 1;
			pairing->blanks[device] =
				(struct gpu_trial){GPU_UNTRIED, (uint8_t)gpu, best < SWITCH_DEPTH};
		}
	}
	return true;
}

static bool provider_has_rdma(const char *name)
{
	for (const struct provider *provider = providers; provider->name; provider++)
		if (!strcmp(provider->name, name))
			return provider->kind == PROVIDER_RDMA;
	return false;
}

void gpu_survey(struct gpu_pairing *pairing, struct profile *profile, struct rank *rank)
{
	if (!provider_has_rdma(profile->provider))
		return;

	const char *obstacle = gpu_assess().no_direct;
	unsigned devices = device_count(profile);

	if (obstacle) {
		if (!access("/dev/nvidiactl", F_OK))
			profile->gpu_access = GPU_ACCESS_UNKNOWN;
		snprintf(profile->gpu_obstacle, sizeof(profile->gpu_obstacle), "%s", obstacle);
		return;
	}
	for (int gpu = 0; gpu < GPUS_MAX && pair_gpu(pairing, rank, devices, gpu); gpu++)
		continue;
	profile->gpu_access = GPU_ACCESS_INDIRECT;
	for (unsigned device = 0; device < devices; device++)
		if (pairing->claims[device])
			profile->gpu_access = GPU_ACCESS_DIRECT;
}

static bool transfer(struct link *out, struct link *in)
{
	void *receive, *send;
	size_t size;

	return link_post_now(in, 0, TRIAL_BYTES, &receive) &&
	       link_post_now(out, 0, TRIAL_BYTES, &send) && link_await(in, receive, &size) &&
	       link_await(out, send, &size);
}

/* Over a connection of the rank's device to itself. One that cannot be made tells nothing. */
static enum gpu_result carry(struct rank *rank, const struct arena *from, const struct arena *to)
{
	struct link links[2] = {0}, *out = &links[0], *in = &links[1];
	enum gpu_result result = GPU_UNTRIED;

	if (link_listen(in, rank)) {
		link_connect(out, rank, in->handle);
		if (links_establish(links, COUNT_OF(links)))
			result = !arena_lend(from, out) || !arena_lend(to, in) ? GPU_REFUSED
				 : transfer(out, in)			       ? GPU_PASSED
									       : GPU_STALLED;
	}
	link_close(out);
	link_close(in);
	return result;
}

/* A fault on the PCI bus may lose writes or reads although every completion is good. */
static enum gpu_result round_trip(struct rank *rank, const struct arena *host,
				  const struct arena *gpu)
{
	static uint64_t trials;
	uint64_t message = (uint64_t)getpid() << 16 | trials++;

	pattern_fill(host->base, TRIAL_BYTES, message);

	enum gpu_result result = carry(rank, host, gpu);

	memset(host->base, PATTERN_POISON, TRIAL_BYTES);
	if (result == GPU_PASSED)
		result = carry(rank, gpu, host);
	if (result == GPU_PASSED && !pattern_holds(host->base, TRIAL_BYTES, message))
		return GPU_CORRUPTED;
	return result;
}

static enum gpu_result try_rail(struct rank *rank, int rail, int gpu)
{
	struct arena on_host = {0}, on_gpu = {0};
	enum gpu_result result = GPU_NO_MEMORY;

	rank->device = rail;
	if (!rank_read_properties(rank) || !(rank->properties.ptr_support & NCCL_MEMORY_CUDA))
		return GPU_UNTRIED;
	if (gpu_select(gpu) && arena_open(&on_host, rank, TRIAL_BYTES, false) &&
	    arena_open(&on_gpu, rank, TRIAL_BYTES, true))
		result = round_trip(rank, &on_host, &on_gpu);
	arena_close(&on_gpu);
	arena_close(&on_host);
	return result;
}

struct series {
	const struct gpu_pairing *pairing;
	struct rank *rank;
	uint64_t rails;
	int64_t deadline;
};

static struct gpu_trial try_for_device(const struct series *series, int rail, uint32_t device)
{
	if (rail < 0 || !(series->rails >> rail & 1) || device >= NODE_RAILS_MAX ||
	    !series->pairing->claims[device] || monotonic_now() > series->deadline)
		return (struct gpu_trial){0};

	struct gpu_trial trial = series->pairing->blanks[device];

	trial.result = (uint8_t)try_rail(series->rank, rail, trial.gpu);
	return trial;
}

/*
 * Each trial that stalls takes the order's time, so none begins once the
 * node's patience is over.
 */
void gpu_trials_run(struct gpu_trials *trials, const struct gpu_pairing *pairing,
		    const struct profile *profile, struct rank *rank, const struct order *order)
{
	struct patience usual = rank->patience;
	struct series series = {pairing, rank, order->rails, monotonic_now() + usual.limit};

	rank->patience = (struct patience){.limit = MIN(order->time, usual.limit), .naps = true};
	for (unsigned i = 0; i < profile->rail_count; i++)
		trials->rails[i] = try_for_device(&series, (int)i, profile->rails[i].device);
	for (unsigned i = 0; i < profile->standby_count; i++)
		trials->standbys[i] =
			try_for_device(&series, rail_named(profile, profile->standbys[i].name),
				       profile->standbys[i].device);
	rank->patience = usual;
}
