/*
 * After a failover, each end's NIC is read afresh: this end's first, and then the peer is asked for
 * its own. The report is logged when that answer comes, or cannot. No traffic waits for any of it.
 */
#pragma once

#include "plugin/core/peer.h"

/* While the worker's `evidence_due` is set: asks, answers and gives up, as readings come in. */
void nic_queries_tend(struct worker *worker);

/* Each returns false for a message that makes no sense. */
bool nic_query_take(struct peer *peer, const struct control *control);
bool nic_query_take_answer(struct peer *peer, const struct control *control);
