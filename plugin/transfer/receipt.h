/*
 * When the receiver's reports of landed stripes leave, and its advertisements. Over TCP a packet
 * costs both ends a system call, a tenth of the time of a 128 KiB message. So while stripes come
 * in quick succession and half the window is still open, these records wait for each other.
 */
#pragma once

#include "plugin/transfer/conn.h"

/* Before the stripe may finish its receive. */
void receipt_send(struct conn *conn, const struct rail *rail, uint32_t data);

/* Until when an advertisement may wait for the next report; 0 if it may not. */
static inline int64_t receipt_expected_by(const struct conn *conn)
{
	enum { RECEIVES_AHEAD_LEAST = 4 };

	return conn->unfinished >= RECEIVES_AHEAD_LEAST && stream_can_wait(&conn_peer(conn)->stream)
		       ? conn->partner->receipts.next_by
		       : 0;
}
