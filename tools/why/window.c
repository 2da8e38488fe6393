#include "tools/why/window.h"

enum { SPARE_SECONDS = PACE_SECONDS - WINDOW_SECONDS };

static bool is_watched(const struct process *process)
{
	return process->activity.seconds >= WINDOW_SECONDS && !process_is_frozen(process);
}

/* Hosts are read one after another. One whose clock is far off keeps its own last seconds. */
GArray *window_of(const GPtrArray *processes)
{
	GArray *window = g_array_new(false, false, sizeof(struct watched));
	struct process *process;
	int64_t latest = 0;

	list_for_each (process, processes)
		if (is_watched(process))
			latest = MAX(latest, process->activity.second);

	int64_t end = latest;

	list_for_each (process, processes)
		if (is_watched(process) && latest - process->activity.second <= SPARE_SECONDS)
			end = MIN(end, process->activity.second);
	list_for_each (process, processes) {
		if (!is_watched(process))
			continue;

		int64_t ahead = CLAMP(process->activity.second - end, 0,
				      (int64_t)process->activity.seconds - WINDOW_SECONDS);
		struct watched watched = {process, SPARE_SECONDS - (unsigned)ahead};

		g_array_append_val(window, watched);
	}
	return window;
}

static void free_slowdown(void *data)
{
	struct slowdown *slowdown = data;

	g_ptr_array_unref(slowdown->culprits);
	g_ptr_array_unref(slowdown->facts);
	g_free(slowdown);
}

GPtrArray *slowdowns_new(void)
{
	return g_ptr_array_new_with_free_func(free_slowdown);
}

struct slowdown *slowdowns_add(GPtrArray *slowdowns, enum slowed_by cause,
			       enum confidence confidence, double share)
{
	struct slowdown *slowdown = g_new(struct slowdown, 1);

	*slowdown = (struct slowdown){cause, confidence, MIN(share, 0.99), g_ptr_array_new(),
				      .facts = new_lines()};
	g_ptr_array_add(slowdowns, slowdown);
	return slowdown;
}
