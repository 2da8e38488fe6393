/*
 * The `paths` field of conn_waiting: "eth0 -> eth0 up ok, eth1 -> eth1 down timeout standby".
 * LTTng-UST has no lists of structures, and text reads well in any viewer.
 */
#pragma once

#include "events.h"

enum { PATH_LIST_BYTES = DEVICE_RAILS_MAX * (2 * RAIL_NAME_BYTES + 48) };

void path_list_format(const struct wait *wait, char text[PATH_LIST_BYTES]);

/* Fills the wait's paths from as much of the text as is well formed. */
void path_list_parse(const char *text, struct wait *wait);
