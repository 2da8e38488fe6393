#include "tools/why/late_ranks.h"

#include "tools/why/names.h"

/* Of the time. Ranks of a healthy job differ by less, and so does chance over ten seconds. */
#define COST_LEAST 0.15

enum { LATE_ONE_IN = 4 }; /* any more are how the job divides its work */

/* From the most exact to the least. */
enum measure { IN_KERNELS, ON_NETWORK, IN_COLLECTIVES, MEASURE_COUNT };

struct rank {
	struct process *process;
	double slack; /* as a share of the window */
	bool compared;
};

struct sample {
	uint64_t comm;
	struct rank *rank;
	double waited;
};

static void add_sample(GArray *samples, uint64_t comm, struct rank *rank, const uint16_t *ms)
{
	struct sample sample = {comm, rank, 0};

	for (unsigned i = 0; i < WINDOW_SECONDS; i++)
		sample.waited += ms[i] / (1000.0 * WINDOW_SECONDS);
	g_array_append_val(samples, sample);
}

static bool any_of(const uint16_t *ms)
{
	for (unsigned i = 0; i < WINDOW_SECONDS; i++)
		if (ms[i])
			return true;
	return false;
}

static void add_samples(GArray *samples, struct rank *rank, unsigned first, enum measure measure)
{
	const struct seen_activity *activity = &rank->process->activity;

	for (uint32_t i = 0; measure == ON_NETWORK && i < activity->comm_count; i++)
		if ((unsigned)activity->comms[i].active >> first & ((1U << WINDOW_SECONDS) - 1))
			add_sample(samples, activity->comms[i].id, rank,
				   activity->comms[i].network_ms + first);
	for (uint32_t i = 0; measure != ON_NETWORK && i < activity->collectives_count; i++) {
		const struct comm_collectives *record = &activity->collectives[i];

		if (!record->follows_kernels == (measure == IN_COLLECTIVES) &&
		    any_of(record->inside_ms + first))
			add_sample(samples, record->id, rank, record->inside_ms + first);
	}
}

static int by_comm_and_rank(const void *a, const void *b)
{
	const struct sample *x = a, *y = b;

	return ORDER(x->comm, y->comm) ?: ORDER(x->rank, y->rank);
}

/* Before ABI v11 every communicator has the id 0, and a rank's waits then count as one. */
static void merge_samples(GArray *samples)
{
	struct sample *all = (struct sample *)samples->data;
	unsigned kept = 0;

	g_array_sort(samples, by_comm_and_rank);
	for (unsigned i = 0; i < samples->len; i++)
		if (kept && !by_comm_and_rank(&all[kept - 1], &all[i]))
			all[kept - 1].waited += all[i].waited;
		else
			all[kept++] = all[i];
	g_array_set_size(samples, kept);
}

static void add_slack(const struct sample *samples, unsigned count)
{
	double least = samples[0].waited;

	for (unsigned i = 1; i < count; i++)
		least = MIN(least, samples[i].waited);
	for (unsigned i = 0; i < count && count > 1; i++) {
		samples[i].rank->slack += samples[i].waited - least;
		samples[i].rank->compared = true;
	}
}

static int least_slack_first(const void *a, const void *b)
{
	const struct rank *x = a, *y = b;

	return ORDER(y->compared, x->compared) ?: ORDER(x->slack, y->slack);
}

/* Returns how many could be compared, and puts those first. */
static unsigned find_slack(struct rank *ranks, const GArray *window, enum measure measure)
{
	g_autoptr(GArray) samples = g_array_new(false, false, sizeof(struct sample));
	unsigned compared = 0;

	for (unsigned i = 0; i < window->len; i++) {
		const struct watched *watched = &g_array_index(window, struct watched, i);

		ranks[i] = (struct rank){.process = watched->process};
		add_samples(samples, &ranks[i], watched->first, measure);
	}
	merge_samples(samples);

	const struct sample *all = (const struct sample *)samples->data;

	for (unsigned first = 0, end = 0; first < samples->len; first = end) {
		while (end < samples->len && all[end].comm == all[first].comm)
			end++;
		add_slack(all + first, end - first);
	}
	qsort(ranks, window->len, sizeof(*ranks), least_slack_first);
	while (compared < window->len && ranks[compared].compared)
		compared++;
	return compared;
}

/* The network cannot tell apart the ranks of a host, which wait for each other over NVLink. */
static unsigned most_late(const struct rank *ranks, unsigned count)
{
	unsigned on_one_host = 1;

	while (on_one_host < count &&
	       !strcmp(ranks[on_one_host].process->id.host, ranks[0].process->id.host))
		on_one_host++;
	return MAX(MAX(count / LATE_ONE_IN, 1), 2 * on_one_host <= count ? on_one_host : 0);
}

/* The job would gain the gap between the late ranks and the next latest. */
static unsigned count_late(const struct rank *ranks, unsigned count, double *gap)
{
	unsigned late = 0, most = most_late(ranks, count);

	*gap = COST_LEAST;
	for (unsigned i = 1; i <= most; i++) {
		if (ranks[i].slack - ranks[i - 1].slack >= *gap) {
			*gap = ranks[i].slack - ranks[i - 1].slack;
			late = i;
		}
	}
	return late;
}

static void report(struct slowdown *slowdown, const struct rank *ranks, unsigned late,
		   unsigned count, enum measure measure)
{
	static const char *const places[MEASURE_COUNT] = {
		[IN_KERNELS] = "in NCCL's kernels",
		[ON_NETWORK] = "for the network",
		[IN_COLLECTIVES] = "in collectives",
	};

	for (unsigned i = 0; i < late; i++)
		g_ptr_array_add(slowdown->culprits, ranks[i].process);
	g_ptr_array_sort(slowdown->culprits, compare_processes);
	slowdown->summary = text_format("%s %s late", group_full_name(slowdown->culprits).s,
					late == 1 ? "comes" : "come");
	add_line(slowdown->facts,
		 "In %d s, each of the other %u waited %s at least %.1f s longer, and half of them "
		 "%.1f s.",
		 WINDOW_SECONDS, count - late, places[measure], slowdown->share * WINDOW_SECONDS,
		 (ranks[(late + count) / 2].slack - ranks[late - 1].slack) * WINDOW_SECONDS);
	if (measure == IN_COLLECTIVES)
		add_line(slowdown->facts,
			 "That is as the hosts see it, which run ahead of their GPUs. "
			 "RAILSCOPE_COLLECTIVES=kernels measures on the GPUs.");
}

void late_ranks_find(GPtrArray *slowdowns, const GArray *window)
{
	g_autofree struct rank *ranks = g_new(struct rank, window->len + 1);
	enum measure measure = IN_KERNELS;
	unsigned count;
	double gap;

	while ((count = find_slack(ranks, window, measure)) < 2)
		if (++measure == MEASURE_COUNT)
			return;

	unsigned late = count_late(ranks, count, &gap);

	if (late)
		report(slowdowns_add(slowdowns, SLOWED_BY_RANK,
				     measure == IN_KERNELS ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM,
				     gap),
		       ranks, late, count, measure);
}
