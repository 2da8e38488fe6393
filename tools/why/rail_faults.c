#include "tools/why/rail_faults.h"

#include <string.h>

struct down_path {
	struct suspect_nic *near;
	struct suspect_nic *far;
};

struct search {
	GHashTable *nics;
	GHashTable *faults;	/* the set of struct rail_fault */
	GHashTable *dead_hosts; /* the set of those that know of a dead NIC of their own */
	GArray *paths;		/* of struct down_path */
};

static unsigned hash_nic(const void *data)
{
	const struct suspect_nic *nic = data;

	return g_direct_hash(nic->host) * 31 + g_direct_hash(nic->rail);
}

static int compare_nics(const struct suspect_nic *a, const struct suspect_nic *b)
{
	if (!a || !b)
		return !b - !a;
	return strverscmp(a->host, b->host) ?: strverscmp(a->rail, b->rail);
}

static int same_nic(const void *a, const void *b)
{
	return !compare_nics(a, b);
}

static void free_nic(void *nic)
{
	g_hash_table_destroy(((struct suspect_nic *)nic)->far_hosts);
	g_free(nic);
}

static struct suspect_nic *nic_of(struct search *search, const struct process *process,
				  const char *rail)
{
	struct suspect_nic key = {g_intern_string(process->id.host), .rail = g_intern_string(rail)};
	struct suspect_nic *nic = g_hash_table_lookup(search->nics, &key);

	if (!nic) {
		key.far_hosts = g_hash_table_new(NULL, NULL);
		nic = g_memdup2(&key, sizeof(key));
		g_hash_table_add(search->nics, nic);
	}
	return nic;
}

static unsigned hash_fault(const void *data)
{
	const struct rail_fault *fault = data;

	return g_direct_hash(fault->nic) * 31 + g_direct_hash(fault->other_end);
}

static int same_fault(const void *a, const void *b)
{
	const struct rail_fault *first = a, *second = b;

	return first->nic == second->nic && first->other_end == second->other_end;
}

static void blame(struct search *search, const struct suspect_nic *nic,
		  const struct suspect_nic *other_end, enum confidence confidence)
{
	struct rail_fault fault = {nic, other_end, confidence};
	struct rail_fault *known = g_hash_table_lookup(search->faults, &fault);

	if (known)
		known->confidence = MIN(known->confidence, confidence);
	else
		g_hash_table_add(search->faults, g_memdup2(&fault, sizeof(fault)));
}

static void take_rails(struct search *search, const struct process *process)
{
	array_for_each (struct rail_health, rail, process->rails.rails) {
		struct suspect_nic *nic = nic_of(search, process, rail->rail.name);

		nic->seen = true;
		if (rail->suspicion > nic->suspicion) {
			nic->suspicion = rail->suspicion;
			nic->condition = rail->condition;
		}
		if (rail->suspicion == SUSPICION_CERTAIN)
			g_hash_table_add(search->dead_hosts, (void *)nic->host);
	}
}

/* A host tells its peers of a lost link, so their evidence is as good as its own. */
static void take_word(struct suspect_nic *nic)
{
	nic->suspicion = SUSPICION_CERTAIN;
	nic->condition = CONDITION_LINK_DOWN;
}

/* A standby's path only repeats what the own path of the same NIC shows. */
static void take_paths(struct search *search, const struct evidence *evidence,
		       const struct process *process)
{
	const struct seen_path *path;
	GHashTableIter paths;

	g_hash_table_iter_init(&paths, process->rails.paths);
	while (g_hash_table_iter_next(&paths, (void **)&path, NULL)) {
		const struct process *peer = g_hash_table_lookup(evidence->by_id, &path->peer);

		if (!peer || path->note.state != PATH_DOWN || path->note.role != ROLE_OWN)
			continue;

		struct down_path ends = {nic_of(search, process, path->note.rail),
					 nic_of(search, peer, path->note.peer_rail)};

		if (path->note.peer_link_down)
			take_word(ends.far);
		g_hash_table_add(ends.near->far_hosts, (void *)ends.far->host);
		g_hash_table_add(ends.far->far_hosts, (void *)ends.near->host);
		g_array_append_val(search->paths, ends);
	}
}

/* Positive if more speaks against `a`. */
static int compare_ends(const struct suspect_nic *a, const struct suspect_nic *b)
{
	return ORDER(a->suspicion, b->suspicion)
		       ?: ORDER(g_hash_table_size(a->far_hosts), g_hash_table_size(b->far_hosts));
}

static void judge_by_one_end(struct search *search, const struct down_path *path)
{
	const struct suspect_nic *near = path->near;

	/* A NIC that was dead from the start may be known to its peers only by its address. */
	if (g_hash_table_contains(search->dead_hosts, path->far->host))
		return;
	if (near->suspicion == SUSPICION_NONE)
		blame(search, path->far, NULL, CONFIDENCE_MEDIUM);
	else
		blame(search, near, NULL,
		      g_hash_table_size(near->far_hosts) > 1 ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM);
}

static void judge_path(struct search *search, const struct down_path *path)
{
	const struct suspect_nic *near = path->near, *far = path->far;
	int order = compare_ends(near, far);

	if (near->suspicion == SUSPICION_CERTAIN || far->suspicion == SUSPICION_CERTAIN)
		return;
	if (!far->seen)
		judge_by_one_end(search, path);
	else if (order)
		blame(search, order > 0 ? near : far, NULL, CONFIDENCE_HIGH);
	else if (compare_nics(near, far) < 0)
		blame(search, near, far, CONFIDENCE_LOW);
	else
		blame(search, far, near, CONFIDENCE_LOW);
}

/* A NIC that never worked has no path to be down. */
static void judge_nic(void *data, void *same, void *search)
{
	const struct suspect_nic *nic = data;

	(void)same;
	if (nic->suspicion == SUSPICION_CERTAIN)
		blame(search, nic, NULL, CONFIDENCE_HIGH);
	else if (nic->suspicion && !g_hash_table_size(nic->far_hosts))
		blame(search, nic, NULL, CONFIDENCE_MEDIUM);
}

static int surest_first(const void *a, const void *b)
{
	const struct rail_fault *first = *(struct rail_fault *const *)a;
	const struct rail_fault *second = *(struct rail_fault *const *)b;

	return ORDER(first->confidence, second->confidence)
		       ?: compare_nics(first->nic, second->nic)
		       ?: compare_nics(first->other_end, second->other_end);
}

static void list_fault(void *fault, void *same, void *list)
{
	(void)same;
	g_ptr_array_add(list, fault);
}

void rail_faults_find(struct rail_faults *faults, const struct evidence *evidence)
{
	struct search search = {
		.nics = g_hash_table_new_full(hash_nic, same_nic, free_nic, NULL),
		.faults = g_hash_table_new(hash_fault, same_fault),
		.dead_hosts = g_hash_table_new(NULL, NULL),
		.paths = g_array_new(false, false, sizeof(struct down_path)),
	};
	const struct process *process;

	list_for_each (process, evidence->processes) {
		take_rails(&search, process);
		take_paths(&search, evidence, process);
	}
	array_for_each (struct down_path, path, search.paths)
		judge_path(&search, path);
	g_hash_table_foreach(search.nics, judge_nic, &search);

	*faults = (struct rail_faults){search.nics, g_ptr_array_new_with_free_func(g_free)};
	g_hash_table_foreach(search.faults, list_fault, faults->all);
	g_ptr_array_sort(faults->all, surest_first);
	g_hash_table_destroy(search.faults);
	g_hash_table_destroy(search.dead_hosts);
	g_array_unref(search.paths);
}

void rail_faults_release(struct rail_faults *faults)
{
	g_ptr_array_unref(faults->all);
	g_hash_table_destroy(faults->nics);
}
