#pragma once

#include "tools/why/diagnosis.h"

/* Both print on stdout. Unless `everything` is asked for, the text tells the first few findings. */
void print_diagnosis(const struct diagnosis *diagnosis, bool everything);
void print_diagnosis_json(const struct diagnosis *diagnosis);
