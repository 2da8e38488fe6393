#ifndef RAILSCOPE_TOOLS_WHY_PRINT_H
#define RAILSCOPE_TOOLS_WHY_PRINT_H

#include "tools/why/diagnosis.h"

/* Both print on stdout. Unless `everything` is asked for, the text tells the first few findings. */
void print_diagnosis(const struct diagnosis *diagnosis, bool everything);
void print_diagnosis_json(const struct diagnosis *diagnosis);

#endif
