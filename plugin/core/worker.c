#include "plugin/core/worker.h"

#include <search.h>
#include <stdlib.h>

#include "plugin/core/conn.h"
#include "plugin/core/request.h"
#include "plugin/nics/watcher.h"
#include "plugin/telemetry/slots.h"
#include "plugin/telemetry/state.h"
#include "plugin/transport/memlock.h"
#include "plugin/util/random.h"

/* The timer polls an idle worker more often than this. */
#define LAG_USUAL   (25 * NS_PER_MS)
#define LAG_LONGEST (64 * LAG_USUAL)

#define RECEIVING_FOR	(200 * NS_PER_MS)
#define REOPEN_INTERVAL (2 * NS_PER_S)
/* Long enough for the answer, or for the next probe of a peer that is in a hurry. */
#define WARM_AFTER_PROBE (20 * NS_PER_MS)

static int open_iface(struct rail *rail, const struct iface_handlers *handlers)
{
	struct worker *worker = rail->worker;
	struct address *address = &worker->self.rails[rail->index].address;
	struct iface wanted = {rail->spec->nic, handlers, rail, rail->counters,
			       .traffic_class = worker->traffic_class};

	rail->address_changes = rail->spec->nic->address_changes;

	int error = worker->transport->open(&wanted, &rail->iface);

	if (!error)
		error = worker->transport->address(rail->iface, ENDPOINT_PRIMARY, address);
	if (!error)
		return 0;
	if (rail->iface)
		worker->transport->close(rail->iface);
	rail->iface = NULL;
	address->size = 0;
	return error;
}

static void warn_of_closed(const struct rail *rail, int error)
{
	struct line why = {0};

	rail->worker->transport->explain_error(&why, rail->spec->nic, error);
	log_warn("cannot open rail %s: %s", rail->spec->label, why.s);
}

/* A standby must not take the locked memory that the device's own rails will need. */
static bool may_open(const struct rail *rail)
{
	struct line why = {0};

	if (rail->role == ROLE_OWN || rail->spec->nic->provider->kind != PROVIDER_RDMA ||
	    memlock_is_ample(0))
		return true;
	memlock_explain(&why);
	log_warn("standby rail %s is left out, to save locked memory.%s", rail->spec->label, why.s);
	return false;
}

/* A link may be up some time before its address can be used, and a full NIC may get room. */
bool rail_open_if_due(struct rail *rail, const struct iface_handlers *handlers)
{
	const struct nic *nic = rail->spec->nic;
	bool first_try = !rail->open_at;

	/* One that has had a link has an address too, and a brief outage must not fail a listen. */
	if (rail->worker->now < rail->open_at || (nic->down && !(first_try && nic->link_losses)))
		return false;

	bool allowed = may_open(rail);
	int error = allowed ? open_iface(rail, handlers) : 0;

	rail->open_at = error ? rail->worker->now + REOPEN_INTERVAL : NEVER;
	if (error && first_try)
		warn_of_closed(rail, error);
	return rail->iface;
}

static struct state_rail_slot *claim_slot(const struct device *device, unsigned index)
{
	struct state_rail rail = {.device = (uint16_t)device->index,
				  .role = (uint8_t)device_role(device, index),
				  .speed_mbps = device->rails[index].nic->speed_mbps};

	memcpy(rail.name, device->rails[index].label, sizeof(rail.name));
	return slots_claim_rail(&rail);
}

/* Loopback and shared memory have no counters, and are not worth a thread. */
static int watch_nic(const struct nic *nic)
{
	if (nic->loopback || nic->provider->kind == PROVIDER_LOCAL)
		return NIC_UNWATCHED;
	return nic_watch(nic->name, nic->port);
}

static bool open_rails(struct worker *worker, const struct iface_handlers *handlers)
{
	const struct device *device = worker->device;
	bool any = false, all_down = true;

	for (uint8_t i = 0; i < device->rail_count + device->standby_count; i++) {
		const struct rail_spec *spec = &device->rails[i];
		struct state_rail_slot *slot = claim_slot(device, i);

		if (!slot) {
			log_warn("cannot open rail %s: out of memory", spec->label);
			return false;
		}
		worker->rails[worker->rail_count++] = (struct rail){
			.worker = worker,
			.counters = &slot->counters,
			.index = i,
			.role = device_role(device, i),
			.link_losses = spec->nic->link_losses,
			.evidence.watch = watch_nic(spec->nic),
			.spec = spec,
			.slot = slot,
		};
		memcpy(worker->self.rails[i].name, spec->label, sizeof(spec->label));
		rail_open_if_due(&worker->rails[i], handlers);
		/* `railscope check` reads this before the first snapshot. */
		slot->condition = spec->nic->down ? CONDITION_LINK_DOWN : CONDITION_NONE;
		any |= worker->rails[i].iface != NULL;
		all_down &= !worker->rails[i].open_at;
	}
	if (all_down)
		log_warn("cannot open device %s: no rail of it has a link. Check the cables, and "
			 "`railscope info`.",
			 device->name);
	return any;
}

static void init_containers(struct worker *worker)
{
	struct list *lists[] = {&worker->failed,   &worker->changed,  &worker->writing,
				&worker->refused,  &worker->flushing, &worker->sending,
				&worker->owing,	   &worker->probing,  &worker->awake,
				&worker->alert,	   &worker->peers,    &worker->bindings,
				&worker->revoking, &worker->regions};

	for (size_t i = 0; i < COUNT_OF(lists); i++)
		list_init(lists[i]);
	pool_init(&worker->conns, sizeof(struct conn), WORKER_CONNS_MAX);
	pool_init(&worker->requests, sizeof(struct request), UINT32_MAX);
	pool_init(&worker->recv_buffers, sizeof(struct recv_buffer), RECV_IDS_MAX);
	pool_init(&worker->unexpected, sizeof(struct unexpected), UINT32_MAX);
	pool_init(&worker->cts, sizeof(struct cts), UINT32_MAX);
	pool_init(&worker->stripes, sizeof(struct stripe), UINT32_MAX);
	pool_init(&worker->packets, sizeof(struct packet), UINT32_MAX);
	pool_init(&worker->readbacks, sizeof(struct readback), UINT32_MAX);
}

struct worker *worker_open(const struct device *device, int traffic_class,
			   const struct iface_handlers *handlers)
{
	const struct nic *nic = device->rails[0].nic;
	struct worker *worker = calloc(1, sizeof(*worker));

	if (!worker) {
		log_warn("cannot open device %s: out of memory", device->name);
		return NULL;
	}
	lock_init(&worker->lock);
	init_containers(worker);
	worker->transport = transport_of(nic);
	worker->caps = &nic->caps;
	worker->deadlines_at = worker->protection_since = worker_clock_precise(worker);
	worker->device = device;
	worker->traffic_class = traffic_class;
	worker->gpu = device_gpu_abilities(device);
	worker->self = (struct introduction){
		random_id(), random_id(), state_self,
		.rail_count = (uint8_t)(device->rail_count + device->standby_count),
		.standby_count = device->standby_count};
	if (open_rails(worker, handlers))
		return worker;
	worker_close(worker);
	return NULL;
}

void worker_close(struct worker *worker)
{
	struct pool *pools[] = {&worker->conns,	     &worker->requests, &worker->recv_buffers,
				&worker->unexpected, &worker->cts,	&worker->stripes,
				&worker->packets,    &worker->readbacks};

	assert(!worker->binding_count && list_empty(&worker->regions));
	for_each_rail (rail, worker) {
		if (rail->iface)
			worker->transport->close(rail->iface);
		rail->counters->in_flight_bytes = rail->counters->rate = 0;
		slots_release_rail(rail->slot);
		nic_unwatch(rail->evidence.watch);
	}
	tdestroy(worker->peers_by_id, free);
	for (size_t i = 0; i < COUNT_OF(pools); i++)
		pool_destroy(pools[i]);
	free(worker);
}

int64_t worker_stretch(const struct worker *worker)
{
	return MAX(worker->lag / LAG_USUAL, 1);
}

void worker_note_keepalive(struct worker *worker)
{
	int64_t gap = worker->kept_alive_at ? worker->now - worker->kept_alive_at : 0;

	worker->lag = MAX(MIN(gap, LAG_LONGEST), worker->lag - worker->lag / 32);
	worker->kept_alive_at = worker->now;
}

uint64_t worker_comm_id(const struct worker *worker)
{
	const struct binding *oldest = list_first(&worker->bindings, struct binding, link);

	return oldest ? oldest->comm->id : 0;
}

uint16_t rails_receiving(struct worker *worker)
{
	uint16_t rails = 0;

	for_each_rail (rail, worker) {
		if (worker->now - rail->received_at < RECEIVING_FOR)
			rails |= (uint16_t)(1U << rail->index);
	}
	return rails;
}

void rail_renew(struct rail *rail, enum endpoint role)
{
	assert(role != ENDPOINT_PRIMARY);
	rail->renewals |= (uint8_t)(1U << role);
	rail->worker->renewals_due = true;
}

void rail_renew_if_older(struct rail *rail, enum endpoint role, int64_t age)
{
	int64_t first = rail->used[role].first;

	if (first && rail->worker->now - first > age * worker_stretch(rail->worker))
		rail_renew(rail, role);
}

bool rail_send(struct rail *rail, enum endpoint role, destination to, struct header *message,
	       size_t size)
{
	assert_locked(rail->worker);
	rail->used[role].last = rail->worker->now;
	if (!rail->used[role].first)
		rail->used[role].first = rail->worker->now;
	rail->warm_until = MAX(rail->warm_until, rail->worker->now + WARM_AFTER_PROBE);
	message->rail = rail->index;
	if (message->kind != MESSAGE_PACKET)
		role = rail_probe_endpoint(rail, role);
	return rail->worker->transport->send(rail->iface, role, to, message, size);
}
