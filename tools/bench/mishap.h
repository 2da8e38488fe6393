/* How soon the plugin gets past a dead rail at connect, and how soon it reports a dead peer. */
#pragma once

#include "vocabulary.h"

/* Each makes one trial in fresh processes, and returns an exit status. */

/* From the first connect until both ends have the connection, on hosts whose first rail is cut. */
int mishap_dead_rail(const char *plugin, double *seconds);

/* From SIGKILL in the middle of a stream until the end that is left gets a remote error. */
int mishap_killed_peer(const char *plugin, const char *rails, enum direction survivor,
		       double *seconds);
