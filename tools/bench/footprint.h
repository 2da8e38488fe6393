/* What this process holds of the host's resources. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct footprint {
	int64_t bytes; /* resident and private, which leaves out the kernel's socket buffers */
	int64_t descriptors;
	int64_t threads;
};

/* Exits if there is no /proc. */
struct footprint footprint_take(void);
