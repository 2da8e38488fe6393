#include "plugin/core/registration.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "order.h"
#include "plugin/topology/reach.h"
#include "plugin/transport/memlock.h"

#define REFUSAL_KEPT (2 * NS_PER_S)
/* A rail that opens late takes its regions a few at a time, since the worker's traffic waits. */
#define REGISTERING_LONGEST (5 * NS_PER_MS)

static int compare_regions(const void *left, const void *right)
{
	const struct memory_range *a = &((const struct region *)left)->range;
	const struct memory_range *b = &((const struct region *)right)->range;
	const struct comm *a_comm = ((const struct region *)left)->comm;
	const struct comm *b_comm = ((const struct region *)right)->comm;

	if (a_comm != b_comm)
		return ORDER((uintptr_t)a_comm, (uintptr_t)b_comm);
	if (a->base != b->base)
		return ORDER((uintptr_t)a->base, (uintptr_t)b->base);
	if (a->size != b->size)
		return ORDER(a->size, b->size);
	return a->use != b->use ? ORDER(a->use, b->use) : ORDER(a->on_gpu, b->on_gpu);
}

static void set_access(struct region *region, struct rail *rail, enum access access)
{
	rail->regions[region->access[rail->index]]--;
	rail->regions[access]++;
	region->access[rail->index] = (uint8_t)access;
}

static void free_region(struct worker *worker, struct region *region)
{
	for_each_rail (rail, worker) {
		worker->transport->deregister_memory(&region->rails[rail->index]);
		rail->regions[region->access[rail->index]]--;
	}
	list_remove(&region->link);
	if (region->range.by_dmabuf && region->range.dmabuf >= 0)
		close(region->range.dmabuf);
	free(region);
}

/* A standby may well be too far from the GPU on a healthy host. */
static void warn_of_refusal(const struct memory_range *range, const struct rail *rail, int error)
{
	struct line account = {0};

	if (!range->on_gpu)
		memlock_explain(&account);
	log_at(range->on_gpu && rail->role == ROLE_STANDBY ? NCCL_LOG_INFO : NCCL_LOG_WARN,
	       __FILE__, __LINE__, "cannot register %zu bytes of %s memory on %srail %s: %s.%s",
	       range->size, range->on_gpu ? "GPU" : "host",
	       rail->role == ROLE_STANDBY ? "standby " : "", rail->spec->label,
	       rail->worker->transport->error_text(error), account.s);
}

/* Only RDMA pins memory. */
static bool has_room(const struct rail *rail, const struct memory_range *range)
{
	return rail->role == ROLE_OWN || range->on_gpu ||
	       rail->spec->nic->provider->kind != PROVIDER_RDMA || memlock_is_ample(range->size);
}

/* NCCL has judged the device's own NICs near enough to the GPU, and knows nothing of standbys. */
static void seek_proof(struct region *region, struct rail *rail)
{
	enum reach reach = rail->role == ROLE_STANDBY && region->range.on_gpu
				   ? reach_of(rail->spec->nic, &region->range)
				   : REACH_PROVEN;

	if (reach == REACH_FAILED)
		rail->worker->transport->deregister_memory(&region->rails[rail->index]);
	set_access(region, rail,
		   reach == REACH_PROVEN    ? ACCESS_READY
		   : reach == REACH_PENDING ? ACCESS_UNPROVEN
					    : ACCESS_DISPROVEN);
}

static int register_on_rail(struct region *region, struct rail *rail)
{
	if (!region->range.size) {
		set_access(region, rail, ACCESS_READY);
		return 0;
	}

	int error = has_room(rail, &region->range)
			    ? rail->worker->transport->register_memory(rail->iface, &region->range,
								       &region->rails[rail->index])
			    : -ENOMEM;

	if (!error)
		seek_proof(region, rail);
	return error;
}

/* The job goes on without this rail for that memory. One line stands for all such regions. */
static void note_refusal(const struct region *region, struct rail *rail, int error)
{
	if (!rail->has_refused[region->range.on_gpu])
		warn_of_refusal(&region->range, rail, error);
	rail->has_refused[region->range.on_gpu] = true;
	rail->register_at = rail->worker->now + REFUSAL_KEPT;
}

/* The device's own rails must take it. Where none of those is open, a standby must. */
static bool register_on_rails(struct worker *worker, struct region *region)
{
	bool any = false;

	for_each_rail (rail, worker) {
		int error = rail->iface ? register_on_rail(region, rail) : 0;

		if (error && rail->role == ROLE_OWN) {
			warn_of_refusal(&region->range, rail, error);
			return false;
		}
		if (error)
			note_refusal(region, rail, error);
		any |= region->access[rail->index] == ACCESS_UNPROVEN ||
		       region_is_ready(region, rail->index);
	}
	if (!any)
		log_warn("cannot register %zu bytes on device %s: its own NIC is down, and no "
			 "standby can reach that memory. Check the NIC.",
			 region->range.size, worker->device->name);
	return any;
}

/* A refused region goes to the back, so that it does not stand in the way of the others for ever.
 */
static void register_missing(struct rail *rail)
{
	struct worker *worker = rail->worker;
	int64_t until = clock_precise() + REGISTERING_LONGEST;

	list_for_each (region, &worker->regions, struct region, link) {
		if (region->access[rail->index] != ACCESS_UNREGISTERED)
			continue;

		int error = register_on_rail(region, rail);

		if (error) {
			note_refusal(region, rail, error);
			list_remove(&region->link);
			list_append(&worker->regions, &region->link);
		}
		if (error || clock_precise() > until)
			return;
	}
}

/* Thousands of regions may wait for one proof, which is asked after once. */
static void collect_proofs(struct rail *rail)
{
	const struct memory_range *pending = NULL;

	list_for_each (region, &rail->worker->regions, struct region, link) {
		if (region->access[rail->index] != ACCESS_UNPROVEN ||
		    (pending && pending->gpu == region->range.gpu &&
		     pending->by_dmabuf == region->range.by_dmabuf))
			continue;
		seek_proof(region, rail);
		if (region->access[rail->index] == ACCESS_UNPROVEN)
			pending = &region->range;
	}
}

bool regions_review(struct rail *rail)
{
	unsigned ready = rail->regions[ACCESS_READY];

	if (rail->regions[ACCESS_UNREGISTERED] && rail->iface &&
	    rail->worker->now >= rail->register_at)
		register_missing(rail);
	if (rail->regions[ACCESS_UNPROVEN])
		collect_proofs(rail);
	return rail->regions[ACCESS_READY] > ready;
}

static struct region *lack_memory(void)
{
	log_warn("cannot register memory: out of memory");
	return NULL;
}

/* NCCL closes its own at once, and a renewal may have to register the memory again. */
static bool keep_dmabuf(struct memory_range *range)
{
	if (!range->by_dmabuf || (range->dmabuf = fcntl(range->dmabuf, F_DUPFD_CLOEXEC, 0)) >= 0)
		return true;
	log_warn("cannot register a dmabuf: its descriptor cannot be duplicated: %s. Check the "
		 "limit on open files (ulimit -n).",
		 strerror(errno));
	return false;
}

static struct region *find_or_add_region(struct worker *worker, const struct region *wanted)
{
	struct region **found = tfind(wanted, &worker->regions_by_range, compare_regions);

	if (found)
		return *found;

	struct region *region =
		calloc(1, sizeof(*region) + worker->rail_count * sizeof(region->rails[0]));

	if (!region)
		return lack_memory();
	*region = *wanted;
	region->number = ++worker->region_count;
	list_append(&worker->regions, &region->link);
	for_each_rail (rail, worker)
		rail->regions[ACCESS_UNREGISTERED]++;
	if (!keep_dmabuf(&region->range) || !register_on_rails(worker, region)) {
		free_region(worker, region);
		return NULL;
	}
	if (!tsearch(region, &worker->regions_by_range, compare_regions)) {
		free_region(worker, region);
		return lack_memory();
	}
	comm_count(region->comm, registered_bytes, region->range.size);
	return region;
}

static bool find_gpu(const struct worker *worker, struct memory_range *range)
{
	const char *obstacle = range->by_dmabuf ? worker->gpu.no_dmabuf : worker->gpu.no_direct;

	if (!obstacle && (range->gpu = gpu_of(range->base)) < 0)
		obstacle = "CUDA does not know that address as a GPU's";
	if (obstacle)
		log_warn("cannot register %s on device %s, only host memory: %s",
			 range->by_dmabuf ? "a dmabuf" : "GPU memory", worker->device->name,
			 obstacle);
	return !obstacle;
}

enum nccl_result registration_create(struct conn *conn, struct memory_range range,
				     struct registration **created)
{
	range.use = conn->direction == DIRECTION_RECV ? MEMORY_TARGET : MEMORY_SOURCE;
	if (range.on_gpu && !find_gpu(conn->worker, &range))
		return NCCL_INVALID_ARGUMENT;

	struct region wanted = {conn->comm, .range = range};
	struct registration *registration = malloc(sizeof(*registration));
	struct region *region =
		registration ? find_or_add_region(conn->worker, &wanted) : lack_memory();

	if (!region) {
		free(registration);
		return NCCL_SYSTEM_ERROR;
	}
	region->references++;
	*registration = (struct registration){.conn = conn, .region = region};
	list_append(&conn->registrations, &registration->link);
	*created = registration;
	return NCCL_OK;
}

void registration_free(struct registration *registration)
{
	struct worker *worker = registration->conn->worker;
	struct region *region = registration->region;

	assert(!registration->uses);
	list_remove(&registration->link);
	free(registration);
	if (--region->references)
		return;
	comm_count(region->comm, registered_bytes, -region->range.size);
	tdelete(region, &worker->regions_by_range, compare_regions);
	free_region(worker, region);
}

bool registration_covers(const struct registration *registration, const struct conn *conn,
			 const void *data, size_t size)
{
	if (registration && registration->conn == conn) {
		const struct region *region = registration->region;
		size_t offset = (uintptr_t)data - (uintptr_t)region->range.base;

		if (offset <= region->range.size && size <= region->range.size - offset)
			return true;
	}
	log_warn("a buffer of %zu bytes does not lie in the registered memory that came with it. "
		 "Register it on this connection with regMr first.",
		 size);
	return false;
}
