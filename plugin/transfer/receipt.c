#include "plugin/transfer/receipt.h"

/* A report waits for no stripe that is expected later than this after its own. */
#define WAIT_LONGEST (400 * NS_PER_US)
#define GAP_LONGEST  (500 * NS_PER_US)

/* The next stripe is given this many of the usual gaps. */
enum { GAPS_AWAITED = 3, GAP_MEMORY = 8, PENALTY_MOST = 256 };

/*
 * A wait that ran out may be what held the sender up, if it keeps fewer sends in flight than we
 * keep receives. Ever more reports then leave at once, until a whole batch comes together again.
 */
static void note_landing(struct receipts *receipts, int64_t now)
{
	int64_t gap = MIN(now - receipts->landed_at, GAP_LONGEST);

	if (receipts->waiting && now > receipts->next_by) {
		receipts->prompt = receipts->penalty = MIN(2 * receipts->penalty + 1, PENALTY_MOST);
		receipts->waiting = 0;
	}
	if (!receipts->waiting)
		receipts->first_at = now;
	receipts->gap += (gap - receipts->gap) / GAP_MEMORY;
	receipts->landed_at = now;
	receipts->next_by = now + GAPS_AWAITED * receipts->gap;
}

static bool may_wait(struct conn *conn)
{
	struct receipts *receipts = &conn->partner->receipts;

	if (receipts->prompt) {
		receipts->prompt--;
		return false;
	}
	if (receipts->waiting + 1 < conn->unfinished / 2 &&
	    receipts->landed_at + receipts->gap <= receipts->first_at + WAIT_LONGEST)
		return stream_can_wait(&conn_peer(conn)->stream);
	if (receipts->waiting)
		receipts->penalty = 0;
	return false;
}

void receipt_send(struct conn *conn, const struct rail *rail, uint32_t data)
{
	struct receipts *receipts = &conn->partner->receipts;
	struct peer *peer = conn_peer(conn);
	bool waits = false;

	if (rail->spec->nic->provider->kind == PROVIDER_IP) {
		note_landing(receipts, station_clock_precise(peer->station));
		waits = may_wait(conn);
	}
	receipts->waiting = waits ? receipts->waiting + 1 : 0;
	stream_add(peer, RECORD_LANDED, data, sizeof(struct record));
	peer->stream.wait_until = waits ? receipts->next_by : 0;
}
