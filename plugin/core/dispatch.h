#pragma once

#include "plugin/rail/station.h"

/* Takes what a station reports to the part that deals with it. */
extern const struct station_handlers dispatch;
