#ifndef RAILSCOPE_CORE_DISPATCH_H
#define RAILSCOPE_CORE_DISPATCH_H

#include "plugin/rail/station.h"

/* Takes what a station reports to the part that deals with it. */
extern const struct station_handlers dispatch;

#endif
