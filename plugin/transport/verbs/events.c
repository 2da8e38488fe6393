/* A NIC's asynchronous events, which keep its port's state true. */
#include "plugin/transport/ports.h"
#include "plugin/transport/verbs/address.h"
#include "plugin/transport/verbs/nics.h"
#include "plugin/transport/verbs/query.h"

/* A query can fail for a passing reason, such as a lack of descriptors, which no event ends. */
enum { EVENTS_PER_POLL = 64, POLLS_BETWEEN_RETRIES = 256 };

static void store(struct verbs_nic *own, const struct port_state *state)
{
	pthread_mutex_lock(&own->lock);
	own->state = *state;
	pthread_mutex_unlock(&own->lock);
}

/* The port keeps its last address, with which it will most likely return. Tells if it was in use.
 */
static bool lose(struct nic *nic)
{
	struct port_state state = port_state(nic);
	bool was_active = state.active;

	nic->down = true;
	state.active = false;
	store(verbs_nic(nic), &state);
	return was_active;
}

static bool same_address(const struct port_state *a, const struct port_state *b)
{
	return memcmp(&a->address, &b->address, sizeof(a->address)) == 0 &&
	       a->gid_index == b->gid_index && a->pkey_index == b->pkey_index &&
	       a->needs_global_route == b->needs_global_route;
}

static void describe(struct line *line, const struct port_state *state)
{
	port_address_describe(line, &state->address);
	line_add(line, " (GID index %u, partition %#x, MTU %u)", state->gid_index,
		 state->address.pkey, 128U << state->address.mtu);
}

static void report_new_address(struct nic *nic, const struct port_state *before,
			       const struct port_state *now)
{
	struct line change = {0};

	nic->address_changes++;
	describe(&change, before);
	line_add(&change, " to ");
	describe(&change, now);
	log_warn("rail %s: its address has changed from %s. Its paths will connect anew.",
		 nic->name, change.s);
}

/* `down` clears last, since a worker may then open an iface at once. */
static void adopt(struct nic *nic, const struct port_state *now)
{
	struct verbs_nic *own = verbs_nic(nic);
	struct port_state before = port_state(nic);

	store(own, now);
	if (!before.active) {
		nic->speed_mbps = port_speed_mbps(own->context->device->name, own->port);
		log_info("rail %s: its port is active, at %u Mbit/s", nic->name, nic->speed_mbps);
	}
	if (port_has_address(&before.address) && !same_address(&before, now))
		report_new_address(nic, &before, now);
	nic->down = false;
}

static void query_again(struct nic *nic)
{
	struct verbs_nic *own = verbs_nic(nic);
	struct port_state now = port_state(nic);
	struct line why = {0};
	enum port_verdict verdict = port_query(own->context, own->port, &now, &why);

	own->polls_until_query = verdict == PORT_USABLE ? 0 : POLLS_BETWEEN_RETRIES;
	if (verdict == PORT_USABLE) {
		adopt(nic, &now);
	} else if (lose(nic)) {
		nic->link_losses++;
		log_warn("rail %s cannot be used for now: %s.", nic->name,
			 verdict == PORT_DOWN ? "its port is no longer active" : why.s);
	} else if (verdict == PORT_UNUSABLE && !own->unusable) {
		log_info("rail %s has a link, but cannot be used yet: %s.", nic->name, why.s);
	}
	own->unusable = verdict == PORT_UNUSABLE;
}

static void take_port_error(struct nic *nic)
{
	if (lose(nic))
		log_warn("rail %s: its port has gone down. Check the cable, the switch's port and "
			 "`ibv_devinfo`. The rail rejoins when the port returns.",
			 nic->name);
	nic->link_losses++;
}

static void take_fatal_error(struct nic *nic)
{
	lose(nic);
	nic->link_losses++;
	verbs_nic(nic)->failed = true;
	log_warn("rail %s: the NIC has had a fatal error or was removed, and this process cannot "
		 "use "
		 "it again. `dmesg` has the driver's account.",
		 nic->name);
}

/* Every context of a device hears of all its ports. Returns whether to query this one. */
static bool take_port_event(struct nic *nic, const struct ibv_async_event *event)
{
	if (event->element.port_num != verbs_nic(nic)->port)
		return false;
	if (event->event_type == IBV_EVENT_PORT_ERR)
		take_port_error(nic);
	else if (event->event_type == IBV_EVENT_SM_CHANGE)
		log_info("rail %s: another subnet manager has taken over", nic->name);
	return true;
}

/* The event has been acknowledged, so a queue that it names may be gone. */
static bool take(struct nic *nic, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_SM_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		return take_port_event(nic, event);
	case IBV_EVENT_DEVICE_FATAL:
		take_fatal_error(nic);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
		log_warn("rail %s: a %s queue has failed, and its worker can no longer use this "
			 "rail. "
			 "`dmesg` may have the driver's account.",
			 nic->name,
			 event->event_type == IBV_EVENT_CQ_ERR ? "completion" : "receive");
		break;
	case IBV_EVENT_QP_ACCESS_ERR:
		log_info("rail %s: the NIC has refused a peer's write to memory that is not "
			 "registered for it, and has closed that queue pair",
			 nic->name);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
		log_info("rail %s: the NIC has closed a queue pair after %s", nic->name,
			 event->event_type == IBV_EVENT_QP_FATAL ? "an error of its own"
								 : "a peer's invalid request");
		break;
	default: /* the ordinary life of a queue pair */
		break;
	}
	return false;
}

void verbs_read_events(struct nic *nic)
{
	struct verbs_nic *own = verbs_nic(nic);
	struct ibv_async_event event;

	if (!own->context)
		return;

	bool stale = own->polls_until_query && !--own->polls_until_query;

	for (int i = 0; i < EVENTS_PER_POLL && !verbs.get_async_event(own->context, &event); i++) {
		/* ibv_destroy_qp waits for this, with its worker's lock held. */
		verbs.ack_async_event(&event);
		stale |= take(nic, &event);
	}
	if (stale && !own->failed)
		query_again(nic);
}
