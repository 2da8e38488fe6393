#include "tools/demo/stages.h"

#include <stdio.h>

#include "tools/demo/ring.h"

struct history {
	uint64_t conn;
	unsigned count;
	struct {
		enum stage stage;
		int64_t time;
	} steps[STAGE_COUNT];
};

static void collect(void *context, const char *file, const struct state_snapshot *state)
{
	struct history(*histories)[DIRECTION_COUNT] = context;
	int rank = state->header.self.rank;

	(void)file;
	for (unsigned i = 0; i < state->event_count && rank >= 0 && rank < RING_RANKS_MAX; i++) {
		const struct event *event = &state->events[i].event;

		/* A listener's stages are left out: they only measure the wait for other ranks. */
		if (event->kind != EVENT_CONN_STAGE || event->direction >= DIRECTION_COUNT ||
		    event->from == STAGE_NONE || event->to > STAGE_CONNECTED)
			continue;

		struct history *history = &histories[rank][event->direction];

		if (history->count == STAGE_COUNT)
			continue;
		history->conn = event->conn;
		history->steps[history->count].stage = event->from;
		history->steps[history->count++].time = event->duration;
	}
}

static void print_history(const char *call, const struct history *history)
{
	printf("    %-8s", call);
	for (unsigned i = 0; i < history->count; i++)
		printf(" %s %s >", stage_name(history->steps[i].stage),
		       text_duration(history->steps[i].time).s);
	printf(" %s\n", history->count ? stage_name(STAGE_CONNECTED) : "(not recorded)");
}

void print_ring_stages(const struct scratch *scratch, int ranks)
{
	struct history histories[RING_RANKS_MAX][DIRECTION_COUNT] = {0};

	scratch_read(scratch, true, collect, histories);
	for (int rank = 0; rank < ranks; rank++) {
		int next = (rank + 1) % ranks;

		printf("  rank %d to rank %d, connection %s\n", rank, next,
		       text_id(histories[rank][DIRECTION_SEND].conn).s);
		print_history("connect", &histories[rank][DIRECTION_SEND]);
		print_history("accept", &histories[next][DIRECTION_RECV]);
	}
}
