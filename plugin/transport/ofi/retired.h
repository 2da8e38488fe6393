/*
 * The addresses of an iface's closed targets, at which a peer's write may yet arrive. Keys hold for
 * a whole domain, so any endpoint there would let that write arrive.
 */
#pragma once

#include "plugin/transport/ofi/provider.h"
#include "plugin/util/list.h"

enum { RETIRED_MAX = 16 };

struct retired {
	const struct quirks *quirks;
	struct list link; /* where keys hold for the whole process, all ifaces' are one set */
	unsigned count;
	struct address addresses[RETIRED_MAX];
};

void retired_init(struct retired *retired, const struct quirks *quirks);
void retired_destroy(struct retired *retired);

/* When there is no more room the oldest stay, since it is those that a silent peer knows. */
void retired_add(struct retired *retired, const struct address *address);
bool retired_holds(const struct retired *retired, const struct address *address);
void retired_clear(struct retired *retired);

/* In the child of a fork. */
void retired_disown(void);
