/* Reads the options that say what the operator expects. */
#pragma once

#include "common/options.h"

option_reader option_rails; /* struct standards: a number of rails, or their names */
option_reader option_rate;  /* double, in bytes a second */
