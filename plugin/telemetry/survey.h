/*
 * Takes turns between the state file's two surveys, and keeps the waits that an abort would wipe
 * out. One thread at a time may make a survey.
 */
#pragma once

#include "state_file.h"

/* Its tables are empty, and each entry must be reserved before it is written. */
struct draft {
	struct state_survey *survey;
	struct state_activity *activity;
	int64_t time;
	uint64_t messages; /* that the process has moved so far */
};

struct draft survey_begin(void);
void survey_publish(const struct draft *draft);

/*
 * From any thread: a wait that is old enough to be listed ends without what it waited for.
 * `given_up` is false where the cause is the peer's death or a deadline of the plugin's.
 */
void survey_note_loss(bool given_up);
