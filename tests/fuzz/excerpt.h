/*
 * An input of the state target is one or two excerpts. A state file is mostly unused room, so an
 * excerpt has only the start of each table, and the rest of the file is zeros.
 */
#ifndef RAILSCOPE_TESTS_FUZZ_EXCERPT_H
#define RAILSCOPE_TESTS_FUZZ_EXCERPT_H

#include <stddef.h>

#include "state_file.h"

enum { EXCERPT_SLOTS = 2, EXCERPT_WAITS = 2, EXCERPT_PATHS = 4, EXCERPT_EVENTS = 8 };

/* What a file cannot say of itself. */
enum excerpt_flag {
	EXCERPT_LOCKED = 1 << 0,
	EXCERPT_BEATING = 1 << 1,   /* its heartbeat is now */
	EXCERPT_CUT_SHORT = 1 << 2, /* at the offset in bits 8 and up */
	EXCERPT_FORGED_PACK =
		1 << 3, /* its evidence has the top 16 bits at the offset in bits 32 and up */
};

struct excerpt {
	uint64_t flags;
	struct state_header header;
	uint8_t survey_head[offsetof(struct state_survey, waits)];
	struct wait waits[EXCERPT_WAITS];
	struct state_path paths[EXCERPT_PATHS];
	struct state_event events[EXCERPT_EVENTS];
	struct state_rail rails[EXCERPT_SLOTS];
	struct state_rail_slot rail_slots[EXCERPT_SLOTS];
	struct state_comm_slot comm_slots[EXCERPT_SLOTS];
	struct nic_note nic_notes[EXCERPT_SLOTS];
	uint8_t abort_head[offsetof(struct state_abort, waits)];
	struct wait abort_wait;
	uint8_t activity_head[offsetof(struct state_activity, rails)];
	struct rail_pace rail_pace;
	struct comm_pace comm_pace;
	struct comm_collectives collectives;
};

/* X(member of an excerpt, its place in a file whose latest survey is `latest`) */
#define EXCERPT_PARTS(X, latest) \
	X(header, header) \
	X(survey_head, surveys[latest]) \
	X(waits, surveys[latest].waits) \
	X(paths, surveys[latest].paths) \
	X(events, events) \
	X(rails, rails) \
	X(rail_slots, rail_slots) \
	X(comm_slots, comm_slots) \
	X(nic_notes, nic_notes) \
	X(abort_head, abort) \
	X(abort_wait, abort.waits) \
	X(activity_head, activities[latest]) \
	X(rail_pace, activities[latest].rails) \
	X(comm_pace, activities[latest].comms) \
	X(collectives, activities[latest].collectives)

#endif
