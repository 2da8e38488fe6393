#include "plugin/core/dispatch.h"

#include "plugin/connect/handshake.h"
#include "plugin/connect/listen.h"
#include "plugin/rail/health.h"
#include "plugin/transfer/advert.h"
#include "plugin/transfer/fence.h"
#include "plugin/transfer/flush.h"
#include "plugin/transfer/receive.h"
#include "plugin/transfer/stripe.h"

/* Records that cross a close are expected, and are dropped without being counted. */
static bool take_for_conn(struct partner *partner, const struct record *record, struct rail *rail)
{
	struct conn *conn = conn_find(partner->hub, record->subject);
	bool for_sender = record->type == RECORD_KEYS || record->type == RECORD_ADVERT ||
			  record->type == RECORD_CREDIT || record->type == RECORD_REKEY;

	if (!conn || conn->stage > STAGE_CONNECTED)
		return true;
	if (conn->partner != partner || conn->stage != STAGE_CONNECTED ||
	    for_sender != (conn->direction == DIRECTION_SEND))
		return false;
	switch (record->type) {
	case RECORD_KEYS:
		return send_take_keys(conn, record);
	case RECORD_ADVERT:
		return send_take_advert(conn, record);
	case RECORD_CREDIT:
		return send_take_credit(conn, record);
	case RECORD_ASK:
		adverts_resume(conn);
		return true;
	case RECORD_REKEY:
		return send_take_rekey(conn, record);
	case RECORD_EAGER:
		return receive_take_eager(conn, record, rail);
	default:
		return receive_take_size(conn, record);
	}
}

static bool on_record(struct peer *peer, const struct record *record, struct rail *rail)
{
	struct partner *partner = peer->partner;

	if (record->type == RECORD_REQUEST)
		return listener_take_request(peer, record);
	if (record->type == RECORD_FAREWELL) {
		peer->fate = FAILURE_PEER_CLOSED;
		return true;
	}
	if (!partner)
		return record->type == RECORD_CLOSE;
	switch (record->type) {
	case RECORD_RESPONSE:
		return handshake_take_response(partner, record);
	case RECORD_CLOSE:
		return handshake_take_close(partner, record);
	case RECORD_LANDED:
		stripe_landed(partner, record->subject);
		return true;
	case RECORD_FENCE:
		if (!fence_take_request(partner, record))
			return false;
		health_accuse(peer, record->detail);
		return true;
	case RECORD_WRITER:
		return fence_take_writer(partner, record);
	case RECORD_EPOCH:
		return fence_take_epoch(partner, record);
	default:
		return take_for_conn(partner, record, rail);
	}
}

/* While a fence is due, stripes still land for the receives whose end called for it. */
static void on_landed(struct rail *rail, uint32_t data)
{
	if (!receive_take_stripe(rail, data) && !(rail->renewals >> ENDPOINT_TARGET & 1))
		rail->counters->dropped_messages++;
}

static void on_advanced(struct peer *peer)
{
	if (!peer->partner)
		return;
	handshakes_advance(peer->partner);
	stripes_want_post(peer->partner);
}

const struct station_handlers dispatch = {
	.record = on_record,
	.landed = on_landed,
	.written = stripe_written,
	.read = flush_take_read,
	.renewed = fence_note_renewal,
	.stalled = stripes_abandon,
	.advanced = on_advanced,
};
