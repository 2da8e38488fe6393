/*
 * Reads NICs on a thread of its own, so that no caller ever waits for a driver. There is one
 * watcher in a process, and any thread may call it. Its thread runs while a NIC is watched, takes
 * no signals, and is never joined. The child of a fork starts with nothing watched.
 */
#pragma once

#include "plugin/nics/tally.h"

enum { NIC_WATCHES_MAX = 128, NIC_UNWATCHED = -1 };

#define NIC_INTERVAL_DEFAULT (15 * NS_PER_S)

struct nic_status {
	char rail[NIC_DEVICE_BYTES];
	uint64_t readings; /* finished so far */
	int64_t age;	   /* of the latest, or of the watch if there is none */
	struct nic_totals totals;
	struct nic_change recent;
};

/* Before the first watch. `sysfs` must last. */
void nic_watcher_configure(const char *sysfs, int64_t interval);
/*
 * Call it now and then. It adds a thread, up to four, if a NIC that hangs holds up the others.
 * Returns a number above that of every watch.
 */
int nic_watcher_tend(void);

/*
 * `port` may be 0 to go by the rail's name. Returns a number below NIC_WATCHES_MAX, the same for
 * all who ask alike, or NIC_UNWATCHED if there are too many.
 */
int nic_watch(const char *rail, unsigned port);
/* These three accept NIC_UNWATCHED, whose status is zeroed. */
void nic_unwatch(int watch);
/* Has it read within a second. Returns what `readings` will be when that is done. */
uint64_t nic_watch_refresh(int watch);
struct nic_status nic_watch_status(int watch);
