#pragma once

#include "tools/why/slowdown.h"

/* Of every attempt in question; the costliest first. */
GPtrArray *slowdowns_find(const struct evidence *evidence);
