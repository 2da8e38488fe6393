#include "plugin/health/health.h"
#include "plugin/telemetry/observe.h"

/* After a failover, probes need this long to tell which end has failed. */
#define STRANDED_FOR NS_PER_S
/* A new peer's standbys are probed after its own rails. */
#define NEW_PEER_FOR (2 * NS_PER_S)

/* What the peers with connections add up to. */
struct census {
	bool any;
	bool exposed;	 /* one of them hangs by a single NIC of ours */
	bool borrowed;	 /* one is served by our standbys, and has not owned up to a fault */
	bool own_serves; /* one is served well by a rail of the device's own */
};

static enum rail_condition condition_of(const struct rail *rail)
{
	if (rail->spec->nic->down)
		return CONDITION_LINK_DOWN;
	if (!rail->iface)
		return CONDITION_CANNOT_OPEN;
	return rail->regions[ACCESS_UNREGISTERED] || rail->regions[ACCESS_DISPROVEN]
		       ? CONDITION_NO_MEMORY_ACCESS
		       : CONDITION_READY;
}

static bool can_carry_all(const struct rail *rail)
{
	return condition_of(rail) == CONDITION_READY && !rail->regions[ACCESS_UNPROVEN];
}

static bool hangs_by_one_nic(const struct peer *peer)
{
	const struct nic *first = NULL;

	for_each_path (path, peer) {
		if (!path_in_use(path) || path->probe.misrouted || !can_carry_all(path->rail))
			continue;
		if (first && first != path->rail->spec->nic)
			return false;
		first = path->rail->spec->nic;
	}
	return true;
}

static bool has_lost_own_links(const struct peer *peer)
{
	for (unsigned remote = 0; peer_role(peer, remote) == ROLE_OWN; remote++) {
		if (peer->rails[remote].address.size && !(peer->links_down >> remote & 1))
			return false;
	}
	return true;
}

static void count_peer(struct census *census, const struct peer *peer)
{
	bool exposed = hangs_by_one_nic(peer);

	if (exposed && peer->worker->self.standby_count &&
	    peer->worker->now - peer->woke_at < NEW_PEER_FOR)
		exposed = false;
	else
		census->any = true;
	census->exposed |= exposed;
	for_each_path (path, peer) {
		if (path->rail->role == ROLE_OWN)
			census->own_serves |=
				path_in_use(path) && !health_is_degraded(&path->health);
		else if (path_in_use(path) && !path->in_reserve)
			census->borrowed |= !has_lost_own_links(peer);
	}
}

static bool has_own_link(const struct worker *worker)
{
	for (unsigned i = 0; i < worker->device->rail_count; i++) {
		if (worker->rails[i].iface && !worker->rails[i].spec->nic->down)
			return true;
	}
	return false;
}

static enum protection judge(struct worker *worker)
{
	struct census census = {0};

	list_for_each (peer, &worker->awake, struct peer, awake) {
		if (peer_has_conns(peer) && !peer->fate && !peer->pathless_since)
			count_peer(&census, peer);
	}

	bool stranded = census.borrowed && !census.own_serves;

	if (!stranded || !worker->stranded_since)
		worker->stranded_since = stranded ? worker->now : 0;
	if (!census.any)
		return PROTECTION_NONE;
	if ((worker->self.standby_count && !has_own_link(worker)) ||
	    (stranded && worker->now - worker->stranded_since >= STRANDED_FOR))
		return PROTECTION_BORROWING;
	return census.exposed ? PROTECTION_UNPROTECTED : PROTECTION_PROTECTED;
}

/* A NIC that was dead from the start has had its warning. */
static void log_change(const struct worker *worker, enum protection from)
{
	const char *device = worker->device->name;

	if (worker->protection == PROTECTION_BORROWING)
		log_at(worker->rails[0].iface ? NCCL_LOG_WARN : NCCL_LOG_INFO, __FILE__, __LINE__,
		       "device %s runs on standby rails, which other devices need too. Check its "
		       "NIC, cable and switch port.",
		       device);
	else if (worker->protection == PROTECTION_UNPROTECTED)
		log_info("device %s is unprotected: it reaches a peer through one NIC only",
			 device);
	else if (worker->protection == PROTECTION_PROTECTED && from != PROTECTION_NONE)
		log_info("device %s runs on its own rails, and would survive a dead NIC", device);
}

static void report_change(struct worker *worker, enum protection next)
{
	struct event event = {
		.kind = EVENT_DEVICE_STATE,
		.comm = worker_comm_id(worker),
		.duration = worker->now - worker->protection_since,
		.peer.rank = RANK_UNKNOWN,
		.from = (uint8_t)worker->protection,
		.to = (uint8_t)next,
		.device = (uint8_t)worker->device->index,
	};

	memcpy(event.path.rail, worker->rails[0].spec->label, sizeof(event.path.rail));
	worker->protection = next;
	worker->protection_since = worker->now;
	observe_event(&event, false);
	log_change(worker, event.from);
}

void protection_update(struct worker *worker)
{
	enum protection next = judge(worker);

	if (next != worker->protection)
		report_change(worker, next);
	for_each_rail (rail, worker) {
		rail->slot->condition = (uint8_t)condition_of(rail);
		rail->slot->protection = (uint8_t)next;
	}
}
