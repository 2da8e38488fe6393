#include "tools/why/slowdowns.h"

#include "tools/why/late_ranks.h"
#include "tools/why/slow_rails.h"

static int costliest_first(const void *a, const void *b)
{
	return ORDER((*(struct slowdown *const *)b)->share, (*(struct slowdown *const *)a)->share);
}

GPtrArray *slowdowns_find(const struct evidence *evidence)
{
	GPtrArray *slowdowns = slowdowns_new();
	const GPtrArray *processes;

	list_for_each (processes, evidence->attempts) {
		g_autoptr(GArray) window = window_of(processes);

		late_ranks_find(slowdowns, window);
		slow_rails_find(slowdowns, window);
	}
	g_ptr_array_sort(slowdowns, costliest_first);
	return slowdowns;
}
