#ifndef RAILSCOPE_SIM_SUITE_H
#define RAILSCOPE_SIM_SUITE_H

#include <stdbool.h>

/* What `make test` runs. */
bool suite_passes(void);

#endif
