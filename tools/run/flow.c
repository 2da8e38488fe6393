/*
 * An endless flow ends with a window of empty messages. When the receiver collects the first, it
 * has posted at most that many more receives, so both ends finish with nothing pending.
 */
#include "tools/run/flow.h"

static void end_after(struct flow *flow, uint64_t messages)
{
	if (flow->count == FLOW_ENDLESS) {
		flow->count = messages + flow->window;
		flow->ending = true;
	}
}

void flow_end(struct flow *flow)
{
	end_after(flow, flow->posted);
}

static bool fill_window(struct flow *flow)
{
	struct link *link = flow->link;
	bool sends = link->direction == DIRECTION_SEND;
	size_t slot_bytes = flow_slot_bytes(flow->size);
	size_t size = !sends ? slot_bytes : flow->ending ? 0 : flow->size;

	while (flow->posted < flow->count && flow->posted - flow->completed < flow->window) {
		size_t slot = flow->posted % flow->window;

		if (sends && flow->verifies && flow->filled == flow->posted)
			pattern_fill(link->buffer + slot * slot_bytes, size, flow->filled++);
		if (!link_post(link, slot * slot_bytes, size, &flow->requests[slot]))
			return false;
		if (!flow->requests[slot])
			break;
		flow->posted++;
	}
	return true;
}

static void take_message(struct flow *flow, size_t slot, size_t size)
{
	const char *data = flow->link->buffer + slot * flow_slot_bytes(flow->size);

	if (size == 0)
		end_after(flow, flow->completed);
	if (flow->ending)
		return;
	flow->delivered++;
	if (size != flow->size || (flow->verifies && !pattern_holds(data, size, flow->completed)))
		flow->wrong++;
}

static bool collect(struct flow *flow)
{
	while (flow->completed < flow->posted) {
		size_t slot = flow->completed % flow->window;
		size_t size = 0;

		if (!link_test(flow->link, &flow->requests[slot], &size))
			return false;
		if (flow->requests[slot])
			break;
		if (flow->link->direction == DIRECTION_RECV)
			take_message(flow, slot, size);
		flow->completed++;
	}
	return true;
}

bool flow_step(struct flow *flow)
{
	struct rank *rank = flow->link->rank;
	uint64_t before = flow->posted + flow->completed;

	if (!fill_window(flow) || !collect(flow))
		return false;
	if (flow->posted + flow->completed == before)
		return rank_wait(rank, "a message");
	patience_renew(&rank->patience);
	return true;
}

bool flow_run(struct flow *flow)
{
	patience_renew(&flow->link->rank->patience);
	while (!flow_is_done(flow))
		if (!flow_step(flow))
			return false;
	return true;
}
