#include "plugin/transfer/advert.h"

#include "plugin/transfer/receipt.h"

/* Speaking up costs the next large message a round trip, which a run this long has paid for. */
enum { QUIET_AFTER = 32, CREDITS_PER_RECORD = EAGER_CREDITS / 2 };

static void send_keys(struct conn *conn, const struct region *region)
{
	struct station *station = &conn->hub->station;
	struct record *record =
		stream_add(conn_peer(conn), RECORD_KEYS, conn->peer_reference,
			   sizeof(*record) + station->rail_count * sizeof(uint64_t));

	for_each_rail (rail, station)
		((uint64_t *)(record + 1))[rail->index] = region->rails[rail->index].key;
	conn->receiver.keys_known = region->number;
}

/* Even a buffer that is filled at once is advertised: that returns the sender's credit. */
static void advertise(struct conn *conn, const struct slot *slot)
{
	const struct region *region = slot->registration ? slot->registration->region : NULL;
	const struct nic *nic = conn->hub->station.rails[0].spec->nic;
	int64_t wait_until = receipt_expected_by(conn);

	if (region && region->number != conn->receiver.keys_known)
		send_keys(conn, region);

	struct advert_record *advert =
		stream_add(conn_peer(conn), RECORD_ADVERT, conn->peer_reference, sizeof(*advert));

	advert->record.detail = region && region->range.on_gpu ? DETAIL_GPU : 0;
	advert->address = region ? nic_remote_address(nic, region->range.base, slot->data) : 0;
	advert->capacity = slot->capacity;
	advert->tag = slot->tag;
	advert->ticket = pool_tag(slot)->index;
	conn->receiver.told++;
	conn_peer(conn)->stream.wait_until = wait_until;
	TRACE_SLOT(slot, REQUEST_ADVERTISED, .bytes = slot->capacity);
}

static void send_credits(struct conn *conn, bool quiet)
{
	struct receiver *receiver = &conn->receiver;
	struct credit_record *record =
		stream_add(conn_peer(conn), RECORD_CREDIT, conn->peer_reference, sizeof(*record));

	record->record.detail = quiet ? DETAIL_QUIET : 0;
	record->tag = receiver->run_tag;
	record->count = receiver->untold;
	receiver->told += receiver->untold;
	receiver->untold = 0;
	receiver->quiet = quiet;
}

void adverts_resume(struct conn *conn)
{
	conn->receiver.eager_run = 0;
	if (!conn->receiver.quiet)
		return;
	send_credits(conn, false);
	list_for_each (slot, &conn->receiver.slots, struct slot, link) {
		if (slot_number(slot) == conn->receiver.told)
			advertise(conn, slot);
	}
}

void advert_post(struct conn *conn, const struct slot *slot)
{
	if (!conn->receiver.quiet)
		advertise(conn, slot);
	else if (slot->tag != conn->receiver.run_tag)
		adverts_resume(conn);
}

/* Where buffers may be on a GPU, the sender has to see each before it sends anything. */
static void extend_run(struct conn *conn, int32_t tag)
{
	struct receiver *receiver = &conn->receiver;

	receiver->eager_run = tag == receiver->run_tag ? receiver->eager_run + 1 : 1;
	receiver->run_tag = tag;
	if (receiver->eager_run >= QUIET_AFTER && conn->hub->gpu.no_direct)
		send_credits(conn, true);
}

/* Buffers that were kept back all have one tag, so they fill in order. */
void advert_note_eager(struct conn *conn, const struct slot *slot)
{
	struct receiver *receiver = &conn->receiver;

	if (!receiver->quiet)
		extend_run(conn, slot->tag);
	else if (slot_number(slot) == receiver->told + receiver->untold &&
		 ++receiver->untold == CREDITS_PER_RECORD)
		send_credits(conn, true);
}

void adverts_rekey(struct conn *conn, const struct rail *rail)
{
	conn->receiver.keys_known = 0;
	list_for_each (slot, &conn->receiver.slots, struct slot, link) {
		if (!slot->registration)
			continue;

		struct rekey_record *record = stream_add(conn_peer(conn), RECORD_REKEY,
							 conn->peer_reference, sizeof(*record));

		record->record.detail = rail->index;
		record->key = slot->registration->region->rails[rail->index].key;
		record->ticket = pool_tag(slot)->index;
	}
}
