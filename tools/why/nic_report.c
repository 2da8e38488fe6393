#include "tools/why/nic_report.h"

#include <string.h>

#include "plugin/nics/words.h"
#include "tools/nic_json.h"
#include "tools/trace/words.h"

/* A reading so soon after a failover's adds nothing to it. */
#define SAME_STORY (60 * NS_PER_S)

/* A note, and how long before its writer's last sign of life it was made. */
struct sighting {
	const struct nic_note *note; /* NULL if there is none */
	int64_t age;
};

struct end {
	struct nic_key key;
	struct text name;
	struct sighting failover, latest;
};

struct report {
	unsigned count;
	struct end ends[2];
};

/* A NIC that is listed twice is also called NAME#1. */
static bool is_nic(struct nic_key key, const char *host, const char *rail)
{
	size_t length = strcspn(rail, "#");

	return !strcmp(key.host, host) && strcspn(key.rail, "#") == length &&
	       !strncmp(key.rail, rail, length);
}

static struct sighting find_newest(const struct evidence *evidence, struct nic_key key,
				   enum nic_occasion occasion)
{
	struct sighting newest = {0};
	struct process *process;

	list_for_each (process, evidence->processes) {
		array_for_each (struct nic_note, note, process->rails.nic_notes) {
			if (note->occasion == occasion && is_nic(key, note->host, note->rail) &&
			    (!newest.note || note->time > newest.note->time))
				newest = (struct sighting){note,
							   MAX(process->last_seen - note->time, 0)};
		}
	}
	return newest;
}

/* What a peer was told is a copy, on another clock, so it serves only without the original. */
static struct end look_up(const struct evidence *evidence, struct nic_key key)
{
	struct end end = {key,
			  text_format("%s of %s", text_safe(key.rail, SIZE_MAX).s,
				      text_safe(key.host, SIZE_MAX).s),
			  find_newest(evidence, key, NIC_NOTE_FAILOVER),
			  find_newest(evidence, key, NIC_NOTE_RECENT)};

	if (!end.failover.note)
		end.failover = find_newest(evidence, key, NIC_NOTE_TOLD);
	else if (end.latest.note && end.latest.note->time - end.failover.note->time < SAME_STORY &&
		 end.latest.note->change.link.state == end.failover.note->change.link.state)
		end.latest.note = NULL;
	return end;
}

/* The order of a hash table must not choose between equals. */
static bool tells_more(uint8_t state, struct nic_key key, uint8_t best_state, struct nic_key best)
{
	if (state != best_state)
		return state > best_state;
	return best.host && (strcmp(key.host, best.host) ?: strcmp(key.rail, best.rail)) < 0;
}

/* Its host is NULL if the NIC has no path in trouble. */
static struct nic_key find_far_end(const struct evidence *evidence, struct nic_key near)
{
	struct nic_key best = {0};
	uint8_t worst = PATH_UP;
	struct process *process;

	list_for_each (process, evidence->processes) {
		const struct seen_path *path;
		GHashTableIter paths;

		g_hash_table_iter_init(&paths, process->rails.paths);
		while (g_hash_table_iter_next(&paths, (void **)&path, NULL)) {
			const struct process *peer =
				g_hash_table_lookup(evidence->by_id, &path->peer);
			struct nic_key ends[] = {
				{process->id.host, path->note.rail},
				{peer ? peer->id.host : NULL, path->note.peer_rail}};

			for (unsigned i = 0; peer && i < 2; i++) {
				if (is_nic(near, ends[i].host, ends[i].rail) &&
				    tells_more(path->note.state, ends[1 - i], worst, best)) {
					worst = path->note.state;
					best = ends[1 - i];
				}
			}
		}
	}
	return best;
}

static bool is_seen(const struct end *end)
{
	return end->failover.note || end->latest.note;
}

/* It has no ends if nothing is known of either. */
static struct report make_report(const struct evidence *evidence, struct nic_pair nics)
{
	if (!nics.near.host)
		return (struct report){0};

	struct nic_key other = nics.far.host ? nics.far : find_far_end(evidence, nics.near);
	struct report report = {1, {look_up(evidence, nics.near)}};

	if (other.host)
		report.ends[report.count++] = look_up(evidence, other);
	if (!is_seen(&report.ends[0]) && !is_seen(&report.ends[1]))
		report.count = 0;
	return report;
}

/*
 * The reading that shows the graver fault; a link that has stayed down
 * has long stopped counting.
 */
static const struct nic_change *telling_change(const struct end *end)
{
	static const struct nic_change none;
	const struct nic_note *then = end->failover.note, *now = end->latest.note;

	if (then && (!now || nic_judge(&then->change, &now->change).at_near))
		return &then->change;
	return now ? &now->change : &none;
}

static void add_sighting(GString *text, const struct end *end, struct sighting sighting,
			 const char *occasion)
{
	struct line words = {0};

	if (!sighting.note)
		return;
	line_add_nic_change(&words, &sighting.note->change);
	g_string_append_printf(text, "%s, %s", end->name.s, occasion);
	if (sighting.age > SAME_STORY)
		g_string_append_printf(text, " %s earlier", text_duration(sighting.age).s);
	g_string_append_printf(text, ": %s. ", words.s);
}

/* To be freed. */
static char *tell_report(const struct report *report)
{
	GString *text = g_string_new("NIC counters. ");
	struct named_change named[2];
	struct line suggestion = {0};

	for (unsigned i = 0; i < report->count; i++) {
		const struct end *end = &report->ends[i];

		named[i] = (struct named_change){end->name.s, telling_change(end)};
		add_sighting(text, end, end->failover, "after a failover");
		add_sighting(text, end, end->latest, "last read");
		if (!is_seen(end))
			g_string_append_printf(text, "%s: no state file tells. ", end->name.s);
	}
	line_add_nic_suggestion(&suggestion, &named[0], report->count > 1 ? &named[1] : NULL);
	return g_string_free(g_string_append(text, suggestion.s), false);
}

struct nic_pair nics_of_finding(const struct finding *finding)
{
	const struct stall *stall = main_lead(finding) ? main_lead(finding)->stall : NULL;
	bool on_the_wire = finding->cause == CAUSE_DATA_STALLED ||
			   finding->cause == CAUSE_UNREACHABLE || finding->cause == CAUSE_SILENT ||
			   finding->cause == CAUSE_MTU_BLACK_HOLE;

	if (!on_the_wire || !stall || !stall->wait.path_count)
		return (struct nic_pair){0};
	return (struct nic_pair){{stall->waiter->id.host, stall->wait.paths[0].rail},
				 {stall_peer(stall)->host, stall->wait.paths[0].peer_rail}};
}

struct nic_pair nics_of_slowdown(const struct slowdown *slowdown)
{
	const struct nic_name *ends = slowdown->slowest;

	return (struct nic_pair){{ends[0].host, ends[0].rail}, {ends[1].host, ends[1].rail}};
}

GPtrArray *nic_report_add(GPtrArray *lines, const struct evidence *evidence, struct nic_pair nics)
{
	struct report report = make_report(evidence, nics);

	if (report.count)
		g_ptr_array_add(lines, tell_report(&report));
	return lines;
}

static json_t *sighting_json(struct sighting sighting)
{
	if (!sighting.note)
		return json_null();

	json_t *object = nic_change_json(&sighting.note->change);

	json_object_set_new(object, "age_seconds", seconds_json(sighting.age));
	return object;
}

static json_t *end_json(const struct end *end, bool shows_it)
{
	return json_pack("{s:s, s:s, s:b, s:o, s:o}", "host", text_safe(end->key.host, SIZE_MAX).s,
			 "rail", text_safe(end->key.rail, SIZE_MAX).s, "shows_it", shows_it,
			 "after_failover", sighting_json(end->failover), "latest",
			 sighting_json(end->latest));
}

json_t *nic_report_json(const struct evidence *evidence, struct nic_pair nics)
{
	struct report report = make_report(evidence, nics);

	if (!report.count)
		return json_null();

	struct nic_verdict verdict =
		nic_judge(telling_change(&report.ends[0]), telling_change(&report.ends[1]));
	char *summary = tell_report(&report);
	json_t *ends = json_array();

	for (unsigned i = 0; i < report.count; i++)
		json_array_append_new(
			ends, end_json(&report.ends[i], i ? verdict.at_far : verdict.at_near));

	json_t *object = json_pack("{s:s, s:s, s:o}", "suggests", nic_cause_name(verdict.cause),
				   "summary", summary, "ends", ends);

	g_free(summary);
	return object;
}
