#include "plugin/transfer/fence.h"

#include "plugin/transfer/advert.h"
#include "plugin/transfer/schedule.h"
#include "plugin/transfer/stripe.h"

static void add_address_record(struct partner *partner, enum record_type type, uint32_t subject,
			       const struct rail *rail, const struct address *address)
{
	struct record *record =
		stream_add(partner->peer, type, subject, sizeof(*record) + address->size);

	record->detail = rail->index;
	memcpy(record + 1, address->bytes, address->size);
}

static bool read_address(const struct record *record, struct address *address)
{
	size_t size = record->size - sizeof(*record);

	if (size > ADDRESS_BYTES_MAX)
		return false;
	*address = (struct address){.size = (uint8_t)size};
	memcpy(address->bytes, record + 1, size);
	return true;
}

/*
 * Where the target will not open, the address is empty, and senders pass that rail by. All hear the
 * same for a whole epoch, so fence_reopen_missing() can end such an epoch without closing anything.
 */
static void announce(struct partner *partner, struct rail *rail)
{
	struct hub *hub = partner->hub;
	struct address *address = &hub->target_addresses[rail->index];

	if (rail->lane && !address->size && !(hub->targets_missing >> rail->index & 1) &&
	    lane_address(rail->lane, ENDPOINT_TARGET, address))
		hub->targets_missing |= 1U << rail->index;
	add_address_record(partner, RECORD_EPOCH, hub->epochs[rail->index], rail, address);
}

static void rekey(struct partner *partner, const struct rail *rail)
{
	list_for_each (conn, &partner->conns, struct conn, partner_link) {
		if (conn->direction == DIRECTION_RECV)
			adverts_rekey(conn, rail);
	}
}

static void announce_to_all(struct hub *hub, struct rail *rail)
{
	list_for_each (partner, &hub->partners, struct partner, link) {
		/* One with no connections is told when it next has one. */
		partner->announced = partner->announced && !list_empty(&partner->conns);
		if (partner->announced && nic_keys_end_with_target(rail->spec->nic))
			rekey(partner, rail);
		if (partner->announced)
			announce(partner, rail);
		partner->epoch_mark = partner->peer->stream.next;
	}
	hub->old_targets_known = true;
}

void fence_announce_epochs(struct hub *hub)
{
	for_each_rail (rail, &hub->station) {
		if (hub->targets_untold >> rail->index & 1)
			announce_to_all(hub, rail);
	}
	hub->targets_untold = 0;
}

void fence_announce_targets(struct partner *partner)
{
	fence_announce_epochs(partner->hub);
	if (partner->announced)
		return;
	partner->announced = true;
	for_each_rail (rail, &partner->hub->station)
		announce(partner, rail);
}

void fence_all_rails(struct hub *hub)
{
	for_each_rail (rail, &hub->station) {
		if (!(hub->targets_untold >> rail->index & 1))
			rail_renew(rail, ENDPOINT_TARGET);
	}
}

bool fence_take_request(struct partner *partner, const struct record *record)
{
	struct hub *hub = partner->hub;

	if (record->detail >= hub->station.rail_count)
		return false;
	/* Otherwise that epoch is over already, and word of it is on its way. */
	if (record->subject == hub->epochs[record->detail])
		rail_renew(&hub->station.rails[record->detail], ENDPOINT_TARGET);
	return true;
}

static void begin_epoch(struct rail *rail)
{
	struct hub *hub = hub_of(rail->station);

	hub->epochs[rail->index]++;
	hub->target_addresses[rail->index].size = 0;
	hub->targets_untold |= 1U << rail->index;
	rail->counters->fences++;
}

void fence_note_renewal(struct rail *rail, enum endpoint role)
{
	if (role == ENDPOINT_TARGET)
		begin_epoch(rail);
	if (role != ENDPOINT_WRITER)
		return;
	list_for_each (partner, &hub_of(rail->station)->partners, struct partner, link)
		partner->writers_told &= ~(1U << rail->index);
}

bool fence_writer_is_known(struct partner *partner, struct rail *rail)
{
	struct address address;

	if (!rail->spec->nic->quirks.must_know_writer)
		return true;
	if (partner->writers_told >> rail->index & 1)
		return !stream_holds(&partner->peer->stream, partner->writers_marks[rail->index]);
	if (lane_address(rail->lane, ENDPOINT_WRITER, &address))
		return false;
	add_address_record(partner, RECORD_WRITER, 0, rail, &address);
	partner->writers_told |= 1U << rail->index;
	partner->writers_marks[rail->index] = stream_hurry(partner->peer);
	return false;
}

/* A lane that cannot resolve it refuses the writes, and is told again after the fence that follows.
 */
bool fence_take_writer(struct partner *partner, const struct record *record)
{
	struct address address;

	if (!read_address(record, &address))
		return false;
	for_each_rail (rail, &partner->hub->station) {
		if (rail->lane)
			lane_resolve(rail->lane, &address);
	}
	return true;
}

void fence_reopen_missing(struct hub *hub)
{
	struct address address;

	for_each_rail (rail, &hub->station) {
		if (hub->targets_missing >> rail->index & 1 &&
		    !lane_address(rail->lane, ENDPOINT_TARGET, &address)) {
			hub->targets_missing &= ~(1U << rail->index);
			begin_epoch(rail);
		}
	}
}

/* A peer that has been given up for silent is asleep. */
void fence_forget_old_targets(struct hub *hub)
{
	if (!hub->old_targets_known || hub->targets_untold)
		return;
	list_for_each (partner, &hub->partners, struct partner, link) {
		if (!list_empty(&partner->peer->awake) &&
		    stream_holds(&partner->peer->stream, partner->epoch_mark))
			return;
	}
	hub->old_targets_known = false;
	for_each_rail (rail, &hub->station) {
		if (rail->lane)
			lane_forget_targets(rail->lane);
	}
}

bool fence_request(struct partner *partner, uint8_t remote)
{
	struct target *target = &partner->targets[remote];

	if (!target->address.size)
		return false;
	target->address.size = 0;

	struct record *record =
		stream_add(partner->peer, RECORD_FENCE, target->epoch, sizeof(*record));

	record->detail = remote;
	return true;
}

bool fence_take_epoch(struct partner *partner, const struct record *record)
{
	struct address address;

	if (record->detail >= partner->peer->rail_count || !read_address(record, &address))
		return false;
	partner->targets[record->detail] = (struct target){address, record->subject};
	for_each_path (path, partner->peer) {
		/* Writes that keep failing must not have the peer fence as fast as it can. */
		int64_t until =
			path->rejections > 1 ? partner->hub->station.now + BACKOFF_LONGEST : 0;

		if (path->remote == record->detail)
			*partner_outlet(partner, path) = (struct outlet){.backoff.until = until};
	}
	/* They may have failed because it could not resolve our writers. */
	partner->writers_told = 0;
	stripes_recover(partner);
	return true;
}
