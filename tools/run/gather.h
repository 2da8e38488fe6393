/* How the processes of a launch find each other: each opens one TCP connection to rank 0. */
#pragma once

#include "tools/run/launch.h"

struct arrival {
	int channel;		    /* -1 for a rank that did not come, and for rank 0 */
	char host[HOST_NAME_BYTES]; /* of one that did not come, a guess or empty */
};

/*
 * `protocol` names what will be said afterwards, and both sides must agree on it. Both explain a
 * failure on stderr.
 */

/* For rank 0: waits until all have come or launch->wait is over. Fills launch->size arrivals. */
bool gather_all(const struct launch *launch, const char *protocol, struct arrival *arrivals);

/* For the others: tries for launch->wait. Returns the channel to rank 0, or -1. */
int gather_join(const struct launch *launch, const char *protocol);

/* "node3 (rank 3)", or "rank 3" if the host is not known. */
struct text rank_title(int rank, const char *host);
