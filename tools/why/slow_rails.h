/*
 * A collective moves at the pace of its slowest part, so bytes a second look alike on every rail.
 * What differs is the rate at which a rail delivers while it has anything to deliver. Slow flows
 * that have one NIC in common blame that NIC, and many that have none blame the fabric.
 */
#pragma once

#include "tools/why/window.h"

void slow_rails_find(GPtrArray *slowdowns, const GArray *window);
