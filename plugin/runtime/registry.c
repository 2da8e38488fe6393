#include "plugin/runtime/registry.h"

#include <stdlib.h>

#include "plugin/connect/connect.h"
#include "plugin/runtime/progress.h"
#include "plugin/telemetry/slots.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/settings.h"

struct registry registry = {
	.lock = LOCK_INITIALIZER,
	.comms = {&registry.comms, &registry.comms},
	.workers = {&registry.workers, &registry.workers},
};

struct comm *registry_add_comm(uint64_t id)
{
	struct comm *comm = calloc(1, sizeof(*comm));

	if (!comm || !(comm->slot = slots_claim_comm(id))) {
		log_warn("cannot make a communicator: out of memory");
		free(comm);
		return NULL;
	}
	comm->id = id;
	comm->traffic_class = NCCL_TRAFFIC_CLASS_UNSET;
	lock_take(&registry.lock);
	list_append(&registry.comms, &comm->link);
	state->header.heartbeat = clock_wall();
	__atomic_store_n(&state->header.live_comms, state->header.live_comms + 1, __ATOMIC_RELEASE);
	lock_release(&registry.lock);
	return comm;
}

struct binding *binding_from(const struct comm *comm, unsigned device)
{
	for (; device < DEVICES_MAX; device++) {
		if (comm->bindings[device])
			return comm->bindings[device];
	}
	return NULL;
}

/* A traffic class belongs to the endpoints, so each has its own workers. */
static bool can_serve(const struct worker *worker, const struct comm *comm,
		      const struct device *device)
{
	return worker->device == device && worker->traffic_class == comm->traffic_class &&
	       !worker->linger_until && !worker->spoilt;
}

/*
 * Goes by the communicator's id, which is the same at every rank: a worker then has one peer in
 * each process, and not one for each worker there. Before ABI v11 there are no ids.
 */
static struct worker *choose_worker(const struct comm *comm, const struct device *device,
				    unsigned *count)
{
	struct worker *choice = NULL;

	list_for_each (worker, &registry.workers, struct worker, link) {
		if (!can_serve(worker, comm, device))
			continue;
		if (comm->id ? *count <= comm->id % (unsigned)settings.workers
			     : !choice || worker->binding_count < choice->binding_count)
			choice = worker;
		++*count;
	}
	return choice;
}

static void attach(struct binding *binding, struct comm *comm, struct worker *worker)
{
	struct binding *first = binding_from(comm, 0);

	if (first && !comm->spans_workers) {
		lock_take(&first->worker->lock);
		comm->spans_workers = true;
		lock_release(&first->worker->lock);
	}
	*binding = (struct binding){comm, .worker = worker};
	list_init(&binding->conns);
	lock_take(&worker->lock);
	list_append(&worker->bindings, &binding->link);
	worker->binding_count++;
	lock_release(&worker->lock);
	comm->bindings[worker->device->index] = binding;
}

/* A rail that only waits for its link is as good as open. */
static unsigned open_rails(const struct worker *worker)
{
	unsigned count = 0;

	for (unsigned i = 0; worker && i < worker->rail_count; i++)
		count += worker->rails[i].iface || !worker->rails[i].open_at;
	return count;
}

/* While the pool has room a communicator gets a new worker, so the first ones share no lock. */
static struct worker *find_worker(const struct comm *comm, const struct device *device)
{
	unsigned count = 0;
	struct worker *shared = choose_worker(comm, device, &count);

	if (count >= (unsigned)settings.workers)
		return shared;
	/* Opening can take long, and the timer must go on meanwhile. */
	lock_release(&registry.lock);

	struct worker *opened = worker_open(device, comm->traffic_class, &dispatch);

	lock_take(&registry.lock);
	shared = choose_worker(comm, device, &(unsigned){0});
	if (open_rails(opened) < open_rails(shared)) {
		log_warn("communicator 0x%" PRIx64 " goes on with the endpoints of an earlier one",
			 comm->id);
		if (opened)
			worker_close(opened);
		return shared;
	}
	if (opened)
		list_append(&registry.workers, &opened->link);
	return opened;
}

struct binding *registry_bind(struct comm *comm, const struct device *device)
{
	if (comm->bindings[device->index])
		return comm->bindings[device->index];

	struct binding *binding = malloc(sizeof(*binding));

	if (!binding) {
		log_warn("cannot open device %s: out of memory", device->name);
		return NULL;
	}
	lock_take(&registry.lock);

	struct worker *worker = find_worker(comm, device);

	if (worker)
		attach(binding, comm, worker);
	else
		free(binding);
	lock_release(&registry.lock);
	return comm->bindings[device->index];
}

bool registry_empty(void)
{
	lock_take(&registry.lock);

	bool empty = list_empty(&registry.comms) && list_empty(&registry.workers);

	lock_release(&registry.lock);
	return empty;
}

void registry_reap(struct worker *worker)
{
	assert(lock_is_held(&registry.lock));
	/* With no communicator left, only the holder of the registry's lock can reach it. */
	if (!worker->linger_until ||
	    (worker_owes_acks(worker) && clock_precise() < worker->linger_until))
		return;
	list_remove(&worker->link);
	worker_close(worker);
}

static void unbind(struct binding *binding)
{
	struct worker *worker = binding->worker;

	lock_take(&worker->lock);
	worker_clock(worker);
	/* Closing one can run handlers that close or add others, so the list is read anew each
	 * time. */
	for (struct conn *conn; (conn = list_first(&binding->conns, struct conn, binding_link));)
		close_conn_or_listener(conn);
	list_remove(&binding->link);
	if (--worker->binding_count) {
		worker_flush(worker);
	} else {
		worker_take_leave(worker);
		worker->linger_until = clock_precise() + settings.peer_timeout;
	}
	lock_release(&worker->lock);
	free(binding);
	registry_reap(worker);
}

void registry_end_comm(struct comm *comm)
{
	assert(lock_is_held(&registry.lock));
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (comm->bindings[device])
			unbind(comm->bindings[device]);
	}
	list_remove(&comm->link);
	slots_release_comm(comm->slot);
	free(comm);
	state->header.live_comms--;
}

void registry_disown(void)
{
	list_for_each (comm, &registry.comms, struct comm, link)
		comm->frozen = true;
	list_for_each (worker, &registry.workers, struct worker, link) {
		lock_init(&worker->lock);
		worker->frozen = true;
	}
	lock_init(&registry.lock);
	list_init(&registry.comms);
	list_init(&registry.workers);
}
