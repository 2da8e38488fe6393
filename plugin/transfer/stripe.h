/*
 * The sender's stripes. Each is written exactly once: the receiver reports every landing, and
 * reports them all before it announces a rail's next epoch. So a stripe is sent again only when
 * its epoch has ended without it, and then it can never land.
 */
#pragma once

#include "plugin/transfer/send.h"
#include "plugin/transfer/ticket.h"

struct stripe {
	struct lane_op op;
	struct list link;
	struct partner *partner;
	struct request *request; /* NULL once that is cancelled */
	struct path *path;	 /* NULL while it is not in flight */
	int64_t posted_at;
	uint32_t data;
	uint32_t bytes;
	uint32_t epoch;
	bool writing; /* the provider may still read the caller's buffer */
	bool landed;
};

void stripes_queue(struct request *request);
/* Has stripes_post() called at the next flush. */
void stripes_want_post(struct partner *partner);
void stripes_post(struct partner *partner);
/* Has it called again for the next few partners whose posts were refused. */
void stripes_retry(struct hub *hub);
void stripes_cancel(struct conn *conn);

void stripe_written(struct lane_op *op, bool ok);
void stripe_landed(struct partner *partner, uint32_t data);
/* Sets out to have this path's stripes sent again. */
void stripes_abandon(struct path *path);
/*
 * Stops waiting for the local completions of stripes that have landed. A dead rail may owe them,
 * and no path is judged once its peer has finished and gone.
 */
void stripes_reclaim_landed(struct partner *partner);
/* Queues again those that a target which is gone did not get. */
void stripes_recover(struct partner *partner);
