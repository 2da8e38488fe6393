/* Goes round a station's peers, each as often as its state calls for. */
#ifndef RAILSCOPE_RAIL_PATROL_H
#define RAILSCOPE_RAIL_PATROL_H

#include "plugin/rail/peer.h"

/* Ends and begins probes, has paths judged, and lets peers that nobody needs fall asleep. */
void patrol_run(struct station *station);

#endif
