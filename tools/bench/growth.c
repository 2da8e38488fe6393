#include "tools/bench/growth.h"

#include <math.h>

#include "common/options.h"
#include "tools/bench/ledger.h"
#include "tools/clock.h"
#include "tools/run/allocate.h"

/* A run's ranks in one. Footprints are rank 0's, which has as many connections as any. */
struct summary {
	double ends;
	double opened_kib_each, used_kib_each, descriptors_each;
	double mib, descriptors, threads;
	double seconds[MESH_PHASE_COUNT];
	double cpu_us_each[MESH_PHASE_COUNT];
	double longest_ms[ENTRY_POINT_COUNT], longest_cpu_ms[ENTRY_POINT_COUNT];
	double longest_of_all_cpu_ms;
};

static void add_times(struct summary *summary, const struct mesh_figures *rank, double all_ends)
{
	for (int phase = 0; phase < MESH_PHASE_COUNT; phase++) {
		summary->seconds[phase] =
			fmax(summary->seconds[phase], to_seconds(rank->phases[phase].wall));
		summary->cpu_us_each[phase] += 1e6 * to_seconds(rank->phases[phase].cpu) / all_ends;
	}
	for (int call = 0; call < ENTRY_POINT_COUNT; call++) {
		double cpu_ms = 1e3 * to_seconds(rank->longest[call].cpu);

		summary->longest_ms[call] =
			fmax(summary->longest_ms[call], 1e3 * to_seconds(rank->longest[call].wall));
		summary->longest_cpu_ms[call] = fmax(summary->longest_cpu_ms[call], cpu_ms);
		summary->longest_of_all_cpu_ms = fmax(summary->longest_of_all_cpu_ms, cpu_ms);
	}
}

static struct summary summarize(const struct mesh_figures *ranks, int count)
{
	double ends = (double)ranks->ends, all_ends = 0;
	struct summary summary = {
		.ends = ends,
		.opened_kib_each =
			(double)(ranks->opened.bytes - ranks->before.bytes) / 1024 / ends,
		.used_kib_each = (double)(ranks->used.bytes - ranks->before.bytes) / 1024 / ends,
		.descriptors_each =
			(double)(ranks->used.descriptors - ranks->before.descriptors) / ends,
		.mib = (double)(ranks->used.bytes - ranks->before.bytes) / 1024 / 1024,
		.descriptors = (double)ranks->used.descriptors,
		.threads = (double)ranks->used.threads,
	};

	for (int i = 0; i < count; i++)
		all_ends += (double)ranks[i].ends;
	for (int i = 0; i < count; i++)
		add_times(&summary, &ranks[i], all_ends);
	return summary;
}

static int run(const struct mesh *mesh, struct summary *summary)
{
	size_t bytes = (size_t)mesh->ranks * sizeof(struct mesh_figures);
	struct mesh_figures *ranks = shared_alloc(bytes);
	int status = mesh_run(mesh, ranks);

	if (status == EXIT_FINE)
		*summary = summarize(ranks, mesh->ranks);
	shared_free(ranks, bytes);
	return status;
}

#define NOTE(key, title, field) ledger_note_pair(key, title, full->field, tenth->field)

static void note_costs(const struct summary *full, const struct summary *tenth)
{
	NOTE("count", "connections of one process", ends);
	NOTE("threads", "its threads", threads);
	NOTE("descriptors", "its descriptors", descriptors);
	NOTE("mib", "the memory that they add (MiB)", mib);
	NOTE("open_seconds", "opening all of them (s)", seconds[MESH_OPEN]);
	NOTE("traffic_seconds", "two verified messages on each (s)", seconds[MESH_TRAFFIC]);
	NOTE("descriptors_each", "each: descriptors", descriptors_each);
	NOTE("opened_kib_each", "each: memory once open (KiB)", opened_kib_each);
	NOTE("used_kib_each", "each: memory after traffic (KiB)", used_kib_each);
	NOTE("open_us_each", "each: CPU time to open (us)", cpu_us_each[MESH_OPEN]);
	NOTE("traffic_us_each", "each: CPU time for the messages (us)", cpu_us_each[MESH_TRAFFIC]);
	NOTE("abort_us_each", "each: CPU time to abort (us)", cpu_us_each[MESH_ABORT]);
	NOTE("finalize_us_each", "each: CPU time to finalize (us)", cpu_us_each[MESH_FINALIZE]);
	NOTE("longest_call_cpu_ms", "longest call, CPU time (ms)", longest_of_all_cpu_ms);
}

static void note_longest_calls(const struct summary *full, const struct summary *tenth)
{
	for (enum entry_point call = 0; call < ENTRY_POINT_COUNT; call++) {
		const char *name = entry_point_name(call);

		NOTE(text_format("longest_%s_cpu_ms", name).s,
		     text_format("longest %s, CPU time (ms)", name).s, longest_cpu_ms[call]);
		NOTE(text_format("longest_%s_ms", name).s,
		     text_format("longest %s, wall time (ms)", name).s, longest_ms[call]);
	}
}

int growth_measure(const struct mesh *full, const struct mesh *tenth, bool each_entry_point)
{
	struct summary large, small;
	int status = run(tenth, &small);

	if (status != EXIT_FINE || (status = run(full, &large)) != EXIT_FINE)
		return status;
	note_costs(&large, &small);
	if (each_entry_point)
		note_longest_calls(&large, &small);
	return EXIT_FINE;
}
