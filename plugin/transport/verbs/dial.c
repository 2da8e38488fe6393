/*
 * Setting up a connection takes two datagrams, a request and a reply. The request is repeated for
 * as long as somebody tries to post, so a dial that nobody needs any more costs no traffic.
 */
#include "plugin/transport/verbs/iface.h"
#include "plugin/util/clock.h"

#define DIAL_MAGIC UINT32_C(0x44534c52) /* "RLSD" */

#define ASK_INTERVAL_LEAST (2 * NS_PER_MS)
#define ASK_INTERVAL_MOST  (50 * NS_PER_MS)
/* No request is on its way for longer, so a lower serial then means that the host has rebooted. */
#define OVERTAKING_WITHIN NS_PER_S

struct dial {
	uint32_t magic;
	uint8_t is_reply;
	uint8_t lane;
	uint16_t reserved;
	int64_t serial;
	uint32_t queue_pair;
	uint32_t first_psn;
	struct verbs_address from; /* with the target that is written to, or 0 for messages */
};

static void send_dial(const struct connection *connection)
{
	struct dial dial = {
		.magic = DIAL_MAGIC,
		.is_reply = connection->inbound,
		.lane = connection->lane,
		.serial = connection->serial,
		.queue_pair = connection->qp->qp_num,
		.first_psn = connection->first_psn,
		.from = own_address(connection->remote->iface, connection->target),
	};

	datagram_send(connection->remote, &dial, sizeof(dial));
}

static struct connection *open_to(struct remote *remote, struct connection wanted)
{
	struct connection *opened = NULL;

	if (clock_precise() < remote->rests_until)
		return NULL;
	wanted.remote = remote;
	wanted.traffic = wanted.target ? TRAFFIC_WRITES : TRAFFIC_MESSAGES;

	int error = connection_open(remote->iface, &wanted, &opened);

	if (error)
		remote_rest(remote, "create a queue pair", error);
	return opened;
}

static bool join(struct connection *connection, const struct dial *dial)
{
	struct remote *remote = connection->remote;
	int error = connection_join(remote->iface, connection, &remote->address.port,
				    dial->queue_pair, dial->first_psn);

	if (error) {
		connection_close(remote->iface, connection);
		/* The kernel may have waited for the neighbour. Next time a thread does that first.
		 */
		remote_drop_handle(remote);
		remote_rest(remote, "connect a queue pair", error);
	}
	return !error;
}

static void ask(struct remote *remote, struct connection **place, uint32_t target, uint8_t lane)
{
	int64_t now = clock_precise();
	struct connection wanted = {.target = target, .lane = lane, .serial = now};

	if (!remote_handle(remote) || (!*place && !(*place = open_to(remote, wanted))))
		return;

	struct connection *connection = *place;
	int64_t interval = MAX((now - connection->since) / 2, ASK_INTERVAL_LEAST);

	if (now - connection->asked_at < MIN(interval, ASK_INTERVAL_MOST))
		return;
	connection->asked_at = now;
	send_dial(connection);
}

struct connection *dial_messages(struct remote *remote)
{
	if (remote->messages_out && remote->messages_out->ready)
		return remote->messages_out;
	ask(remote, &remote->messages_out, 0, 0);
	return NULL;
}

/* The lanes take turns, so that the fabric spreads a path's writes over its links. */
struct connection *dial_writes(struct remote *remote, uint32_t target)
{
	uint8_t lane = remote->next_lane;
	struct connection **place = &remote->lanes[lane];

	remote->next_lane = lane + 1 < remote->iface->nic->queue_pairs_per_path ? lane + 1 : 0;
	if (*place && (*place)->target != target) {
		if ((*place)->posted)
			return NULL;
		connection_close(remote->iface, *place);
	}
	if (*place && (*place)->ready)
		return *place;
	ask(remote, place, target, lane);
	return NULL;
}

struct connection *dial_reads(struct verbs_iface *iface)
{
	if (iface->reads)
		return iface->reads;

	int error = connection_open(iface, &(struct connection){.traffic = TRAFFIC_READS},
				    &iface->reads);

	if (iface->reads)
		error = connection_join(iface, iface->reads, &iface->port.address,
					iface->reads->qp->qp_num, iface->reads->first_psn);
	if (!error)
		return iface->reads;
	if (iface->reads)
		connection_close(iface, iface->reads);
	verbs_report_call(iface, NULL, "open the queue pair that flushes GPU memory", error);
	return NULL;
}

static void take_reply(struct remote *remote, const struct dial *reply)
{
	struct connection *connection = remote->messages_out;

	if (reply->from.target)
		connection = reply->lane < remote->iface->nic->queue_pairs_per_path
				     ? remote->lanes[reply->lane]
				     : NULL;
	if (connection && !connection->ready && connection->serial == reply->serial)
		join(connection, reply);
}

static struct connection *find_inbound(struct remote *remote, const struct target *target,
				       uint8_t lane)
{
	if (!target)
		return remote->messages_in;
	list_for_each (connection, &target->inbound, struct connection, link) {
		if (connection->remote == remote && connection->lane == lane)
			return connection;
	}
	return NULL;
}

static struct connection *accept_request(struct remote *remote, struct target *target,
					 const struct dial *request)
{
	struct connection *connection =
		open_to(remote, (struct connection){.target = request->from.target,
						    .lane = request->lane,
						    .inbound = true,
						    .serial = request->serial});

	if (!connection || !join(connection, request))
		return NULL;
	if (target)
		list_append(&target->inbound, &connection->link);
	else
		remote->messages_in = connection;
	return connection;
}

/* A request for a target that has been closed gets no answer, so its writes can never land. */
static void take_request(struct remote *remote, const struct dial *request)
{
	struct target *target = target_find(remote->iface, request->from.target);

	if ((request->from.target && !target) || !remote_handle(remote))
		return;

	struct connection *connection = find_inbound(remote, target, request->lane);

	if (connection && connection->serial != request->serial) {
		if (request->serial < connection->serial &&
		    clock_precise() - connection->since < OVERTAKING_WITHIN)
			return;
		connection_retire(remote->iface, connection);
		connection = NULL;
	}
	if (connection || (connection = accept_request(remote, target, request)))
		send_dial(connection);
}

/* Only those whose probes we have answered, or who have answered ours, are known. */
bool dial_take_datagram(struct verbs_iface *iface, const void *bytes, size_t size)
{
	const struct dial *dial = bytes;

	if (size != sizeof(*dial) || dial->magic != DIAL_MAGIC)
		return false;

	struct remote *remote = remote_find(iface, &dial->from);

	if (!remote)
		iface->base.counters->dropped_messages++;
	else if (dial->is_reply)
		take_reply(remote, dial);
	else
		take_request(remote, dial);
	return true;
}
