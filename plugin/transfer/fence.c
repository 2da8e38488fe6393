#include "plugin/transfer/fence.h"

#include "plugin/transfer/schedule.h"
#include "plugin/transfer/stripe.h"

/* Where the target will not open, the address is empty, and senders pass that rail by. */
static void announce(struct partner *partner, struct rail *rail)
{
	struct hub *hub = partner->hub;
	struct address address = {0};

	if (rail->lane && lane_address(rail->lane, ENDPOINT_TARGET, &address))
		hub->targets_missing |= 1U << rail->index;

	struct record *record = stream_add(partner->peer, RECORD_EPOCH, hub->epochs[rail->index],
					   sizeof(*record) + address.size);

	record->detail = rail->index;
	memcpy(record + 1, address.bytes, address.size);
}

void fence_announce_targets(struct partner *partner)
{
	if (partner->announced)
		return;
	partner->announced = true;
	for_each_rail (rail, &partner->hub->station)
		announce(partner, rail);
}

void fence_all_rails(struct hub *hub)
{
	for_each_rail (rail, &hub->station)
		rail_renew(rail, ENDPOINT_TARGET);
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

void fence_done(struct rail *rail)
{
	struct hub *hub = hub_of(rail->station);

	hub->epochs[rail->index]++;
	rail->counters->fences++;
	list_for_each (partner, &hub->partners, struct partner, link) {
		/* One with no connections is told when it next has one. */
		partner->announced = partner->announced && !list_empty(&partner->conns);
		if (partner->announced)
			announce(partner, rail);
	}
}

void fence_reopen_missing(struct hub *hub)
{
	struct address address;

	for_each_rail (rail, &hub->station) {
		if (hub->targets_missing >> rail->index & 1 &&
		    !lane_address(rail->lane, ENDPOINT_TARGET, &address)) {
			hub->targets_missing &= ~(1U << rail->index);
			rail_renew(rail, ENDPOINT_TARGET);
		}
	}
}

void fence_request(struct partner *partner, uint8_t remote)
{
	struct target *target = &partner->targets[remote];

	if (!target->address.size)
		return;
	target->address.size = 0;

	struct record *record =
		stream_add(partner->peer, RECORD_FENCE, target->epoch, sizeof(*record));

	record->detail = remote;
}

bool fence_take_epoch(struct partner *partner, const struct record *record)
{
	size_t size = record->size - sizeof(*record);

	if (record->detail >= partner->peer->rail_count || size > ADDRESS_BYTES_MAX)
		return false;

	struct target *target = &partner->targets[record->detail];

	*target = (struct target){.address.size = (uint8_t)size, .epoch = record->subject};
	memcpy(target->address.bytes, record + 1, size);
	for_each_path (path, partner->peer) {
		if (path->remote == record->detail)
			*partner_outlet(partner, path) = (struct outlet){0};
	}
	stripes_recover(partner);
	return true;
}
