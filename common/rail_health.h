/*
 * Which of a process's NICs have failed. A dead NIC takes paths down at its peers too, and under
 * every device that borrows it, so a path that is down blames nobody by itself.
 */
#pragma once

#include "common/reader.h"

/* What speaks against a rail, from the least to the most. */
enum rail_suspicion {
	SUSPICION_NONE,
	SUSPICION_NO_PATH,   /* it has paths down, and none that works */
	SUSPICION_BORROWING, /* likewise, and the plugin holds its own end to be the cause */
	SUSPICION_CERTAIN,   /* this host knows that the NIC cannot be used */
};

/* One rail of one device, over all the workers that use it. */
struct rail_health {
	struct state_rail rail;
	uint8_t condition;  /* the worst */
	uint8_t protection; /* the device's, and the worst */
	uint64_t paths_working;
	uint64_t paths_down; /* less those whose peer has said that its own link is down */
	enum rail_suspicion suspicion;
};

/* Fills in and judges one entry for each of the snapshot's rails. */
void rail_health_read(const struct state_snapshot *snapshot, struct rail_health rails[STATE_RAILS]);

/* Sets `suspicion` from the other fields, for all the rails of one process. */
void rail_health_judge(struct rail_health *rails, size_t count);

/* Whether it stands for its device, as the first of the device's own rails. */
bool rail_leads_device(const struct rail_health *rails, size_t index);
