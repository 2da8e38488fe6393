/* The figures of `railscope bench scale`, gathered over its runs and then reported. */
#pragma once

#include <stdbool.h>

/*
 * Heads the figures that are first noted from here on, and gives their JSON keys a prefix, which
 * may be empty. The report keeps the order in which they came.
 */
void ledger_section(const char *prefix, const char *heading);

/* One run's value. */
void ledger_note(const char *key, const char *title, double value);
/* One run's values at full size and at a tenth of it. */
void ledger_note_pair(const char *key, const char *title, double full, double tenth);

void ledger_report(bool json);
