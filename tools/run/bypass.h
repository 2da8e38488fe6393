/* Whether NCCL, with this environment, would use another transport than the plugin. */
#pragma once

#include "common/text.h"

/* The cause and the remedy, or empty if NCCL would use the plugin. */
struct text bypass_reason(void);
