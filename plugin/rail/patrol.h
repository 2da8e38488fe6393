/* Goes round a station's peers, each as often as its state calls for. */
#pragma once

#include "plugin/rail/peer.h"

/* Ends and begins probes, has paths judged, and lets peers that nobody needs fall asleep. */
void patrol_run(struct station *station);
