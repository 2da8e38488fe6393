#include "plugin/rail/station.h"

#include "plugin/rail/patrol.h"
#include "plugin/rail/peer.h"
#include "plugin/rail/probe.h"
#include "plugin/rail/reply.h"
#include "plugin/telemetry/slots.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/inlining.h"
#include "plugin/util/random.h"

#define UPKEEP_INTERVAL (2 * NS_PER_MS)
/* The timer polls an idle station more often than this. */
#define LAG_USUAL   (25 * NS_PER_MS)
#define LAG_LONGEST (64 * LAG_USUAL)
#define SCOUT_KEPT  (60 * NS_PER_S)

/* An idle read costs a system call on TCP, so of the cold rails one is read every so many polls. */
enum { POLLS_PER_COLD_RAIL = 8 };

static bool take_from_peer(struct rail *rail, const struct header *header, size_t size)
{
	struct peer *peer = peer_find(rail->station, header->from);

	if (!peer || header->to != rail->station->self.station || header->rail >= peer->rail_count)
		return false;

	struct path *path = peer_path(peer, rail->index, header->rail);

	if (header->kind == MESSAGE_REBUFF)
		return size >= sizeof(struct probe) &&
		       probe_take_rebuff(path, (const void *)header);
	if (header->version != wire_version)
		return false;
	if (header->kind == MESSAGE_REPLY)
		return size >= sizeof(struct probe) &&
		       probe_take_reply(path, (const void *)header, size);
	if (header->kind == MESSAGE_RECORDS)
		return stream_take_packet(path, header, size);
	return header->kind == MESSAGE_ACK && stream_take_ack(peer, header->ack);
}

static bool take_message(struct rail *rail, const struct header *header, size_t size)
{
	if (size < sizeof(*header) || header->magic != WIRE_MAGIC)
		return false;
	if (header->kind != MESSAGE_PROBE)
		return take_from_peer(rail, header, size);
	return size >= sizeof(struct probe) && reply_take_probe(rail, (const void *)header, size);
}

static void on_message(void *owner, const void *bytes, size_t size)
{
	struct rail *rail = owner;

	if (!take_message(rail, bytes, size))
		rail->counters->dropped_messages++;
}

static void on_landed(void *owner, uint32_t data)
{
	struct rail *rail = owner;

	rail_keep_hot(rail);
	rail->station->lively = true;
	rail->station->handlers->landed(rail, data);
}

static void on_written(void *owner, struct lane_op *op, bool ok)
{
	rail_keep_hot(owner);
	((struct rail *)owner)->station->handlers->written(op, ok);
}

static void on_read(void *owner, struct lane_op *op, bool ok)
{
	((struct rail *)owner)->station->handlers->read(op, ok);
}

static void on_failed(void *owner, const struct lane_error *error)
{
	rail_report_error(owner, error);
}

static const struct lane_handlers lane_handlers = {on_message, on_landed, on_written, on_read,
						   on_failed};

static void open_lane(struct rail *rail, int traffic_class)
{
	struct peer_rail *told = &rail->station->self.rails[rail->index];
	int error = lane_open(rail->spec->nic, traffic_class, &lane_handlers, rail, rail->counters,
			      &rail->lane);

	memcpy(told->name, rail->spec->label, sizeof(told->name));
	if (!error)
		error = lane_address(rail->lane, ENDPOINT_MESSAGES, &told->address);
	if (!error)
		return;
	if (rail->lane)
		lane_close(rail->lane);
	rail->lane = NULL;

	struct line why = {0};

	lane_explain_error(&why, rail->spec->nic, error);
	log_warn("cannot open rail %s: %s", rail->spec->label, why.s);
}

static bool open_rails(struct station *station, int traffic_class)
{
	const struct device *device = station->device;
	bool any = false;

	for (uint8_t i = 0; i < device->rail_count; i++) {
		const struct rail_spec *spec = &device->rails[i];
		struct state_rail_slot *slot =
			slots_claim_rail(device->index, spec->label, spec->nic->speed_mbps);

		if (!slot) {
			log_warn("cannot open rail %s: out of memory", spec->label);
			return false;
		}
		station->rails[station->rail_count++] = (struct rail){
			.station = station,
			.counters = &slot->counters,
			.index = i,
			.spec = spec,
			.slot = slot,
		};
		open_lane(&station->rails[i], traffic_class);
		any |= station->rails[i].lane != NULL;
	}
	return any;
}

bool station_open(struct station *station, const struct device *device, uint64_t comm,
		  int traffic_class, const struct station_handlers *handlers)
{
	*station = (struct station){
		.now = clock_precise(),
		.handlers = handlers,
		.comm = comm,
		.device = device,
		.self = {random_id(), random_id(), state->header.self, device->rail_count},
	};
	list_init(&station->sending);
	list_init(&station->owing);
	list_init(&station->awake);
	list_init(&station->alert);
	list_init(&station->errands);
	list_init(&station->peers);
	stream_pool_init(&station->packets);
	if (open_rails(station, traffic_class))
		return true;
	station_close(station);
	return false;
}

void station_close(struct station *station)
{
	for_each_rail (rail, station) {
		if (rail->lane)
			lane_close(rail->lane);
		rail->counters->in_flight_bytes = rail->counters->rate = 0;
		slots_release_rail(rail->slot);
	}
	peers_free(station);
	pool_destroy(&station->packets);
}

static unsigned poll_rail(struct rail *rail)
{
	return rail->lane ? lane_poll(rail->lane) : 0;
}

int64_t station_patience(const struct station *station, int64_t usual)
{
	return usual * MAX(station->lag / LAG_USUAL, 1);
}

static void upkeep(struct station *station)
{
	int64_t gap = station->upkept_at ? station->now - station->upkept_at : 0;

	station->lag = MAX(MIN(gap, LAG_LONGEST), station->lag - station->lag / 32);
	station->upkept_at = station->now;
	station->upkeep_at = station->now + UPKEEP_INTERVAL;
	streams_release_acks(station);
	patrol_run(station);
	for_each_rail (rail, station) {
		rail_refresh(rail, ENDPOINT_SCOUT, SCOUT_KEPT);
		if (rail->lane)
			lane_poll_events(rail->lane);
	}
}

/* Returns a bit for the one cold rail that is to be read now, if any is. */
static uint32_t cold_rails_turn(struct station *station)
{
	uint32_t turn = station->polls++;

	return turn % POLLS_PER_COLD_RAIL ? 0
					  : 1U << turn / POLLS_PER_COLD_RAIL % station->rail_count;
}

ON_POLL_PATH unsigned station_poll(struct station *station, bool all)
{
	int64_t now = station_clock(station);
	unsigned handled = 0;

	/* No path may be judged before its rail has been read. */
	all |= now >= station->upkeep_at || station->rail_count == 1;

	uint32_t chosen = all ? UINT32_MAX : cold_rails_turn(station);

	for_each_rail (rail, station) {
		if (chosen >> rail->index & 1 || now < rail->hot_until)
			handled += poll_rail(rail);
	}
	if (now >= station->upkeep_at)
		upkeep(station);
	return handled;
}

void rail_renew(struct rail *rail, enum endpoint role)
{
	rail->renewals |= (uint8_t)(1U << role);
	rail->station->renewals_due = true;
}

void rail_refresh(struct rail *rail, enum endpoint role, int64_t age)
{
	if (rail->used_since[role] &&
	    rail->station->now - rail->used_since[role] > station_patience(rail->station, age))
		rail_renew(rail, role);
}

static void settle_rail(struct rail *rail)
{
	while (rail->renewals) {
		enum endpoint role = (enum endpoint)__builtin_ctz(rail->renewals);

		if (rail->lane)
			lane_renew(rail->lane, role);
		/* What asked for it again meanwhile has been served too: the new one is unused. */
		rail->renewals &= (uint8_t) ~(1U << role);
		rail->used_since[role] = 0;
		if (rail->lane)
			rail->station->handlers->renewed(rail, role);
	}
}

void station_settle(struct station *station)
{
	while (station->renewals_due) {
		station->renewals_due = false;
		for_each_rail (rail, station)
			settle_rail(rail);
	}
}

bool rail_send(struct rail *rail, enum endpoint role, destination to, struct header *message,
	       size_t size)
{
	if (!rail->used_since[role])
		rail->used_since[role] = rail->station->now;
	message->rail = rail->index;
	return lane_send(rail->lane, role, to, message, size);
}

static void run_errands(struct station *station)
{
	if (station_clock_precise(station) < station->errands_at)
		return;
	station->errands_at = NEVER;
	list_for_each (path, &station->errands, struct path, errand) {
		int64_t reply_at = reply_post(path), probe_at = probe_post(path);

		if (MIN(reply_at, probe_at) == NEVER)
			list_remove(&path->errand);
		station->errands_at = MIN(station->errands_at, MIN(reply_at, probe_at));
	}
}

void station_transmit(struct station *station)
{
	station->transmits++;
	list_for_each (peer, &station->sending, struct peer, stream.sending)
		stream_transmit(peer);
	if (!list_empty(&station->errands))
		run_errands(station);
	if (station->rebuffs_due)
		rebuffs_post(station);
}
