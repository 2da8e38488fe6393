#include "common/attempts.h"

#include "nanoseconds.h"
#include "order.h"

/* A rank that failed at once may have ended this long before the others started. */
#define STARTS_SPREAD (5 * NS_PER_S)

struct attempt {
	size_t leader;
	int64_t started;
	int64_t ended;
	GHashTable *ranks; /* when each ended */
	GHashTable *comms; /* a set */
};

GArray *comm_ids_of(const struct state_snapshot *snapshot)
{
	GArray *ids = g_array_new(false, false, sizeof(uint64_t));

	for (uint32_t i = 0; i < MIN(snapshot->header.comm_slot_count, STATE_NAMED_COMMS); i++)
		if (snapshot->comm_slots[i].generation && snapshot->comm_slots[i].id)
			g_array_append_val(ids, snapshot->comm_slots[i].id);
	for (uint32_t i = 0; i < snapshot->activity.collectives_count; i++)
		if (snapshot->activity.collectives[i].id)
			g_array_append_val(ids, snapshot->activity.collectives[i].id);
	return ids;
}

static size_t leader_of(struct member *members, size_t index)
{
	while (members[index].attempt != index)
		index = members[index].attempt = members[members[index].attempt].attempt;
	return index;
}

void attempts_link(struct member *members, size_t a, size_t b)
{
	size_t leader = leader_of(members, b);

	members[leader_of(members, a)].attempt = leader;
}

static void free_attempt(void *data)
{
	struct attempt *attempt = data;

	g_hash_table_destroy(attempt->ranks);
	g_hash_table_destroy(attempt->comms);
	g_free(attempt);
}

static void add_member(struct attempt *attempt, const struct member *member)
{
	attempt->started = MIN(attempt->started, member->started);
	attempt->ended = MAX(attempt->ended, member->ended);
	if (member->rank >= 0)
		g_hash_table_insert(attempt->ranks, (void *)&member->rank, (void *)&member->ended);
	for (size_t i = 0; member->comm_ids && i < member->comm_ids->len; i++)
		g_hash_table_add(attempt->comms, &g_array_index(member->comm_ids, uint64_t, i));
}

static int earliest_first(const void *a, const void *b)
{
	return ORDER((*(struct attempt *const *)a)->started,
		     (*(struct attempt *const *)b)->started);
}

/* One for each set of members that are linked. */
static GPtrArray *list_linked(struct member *members, size_t count)
{
	g_autofree struct attempt **by_leader = g_new0(struct attempt *, count + 1);
	GPtrArray *all = g_ptr_array_new_with_free_func(free_attempt);

	for (size_t i = 0; i < count; i++) {
		size_t leader = leader_of(members, i);

		if (!by_leader[leader]) {
			by_leader[leader] = g_new(struct attempt, 1);
			*by_leader[leader] = (struct attempt){
				leader, INT64_MAX, 0, g_hash_table_new(g_int_hash, g_int_equal),
				g_hash_table_new(g_int64_hash, g_int64_equal)};
			g_ptr_array_add(all, by_leader[leader]);
		}
		add_member(by_leader[leader], &members[i]);
	}
	g_ptr_array_sort(all, earliest_first);
	return all;
}

static int is_in(void *key, void *value, void *set)
{
	(void)value;
	return g_hash_table_contains(set, key);
}

/* Whether one of its ranks had ended in the earlier attempt by the time that it started. */
static bool restarts(const struct attempt *later, const struct attempt *earlier)
{
	GHashTableIter ranks;
	void *rank;

	g_hash_table_iter_init(&ranks, later->ranks);
	while (g_hash_table_iter_next(&ranks, &rank, NULL)) {
		const int64_t *ended = g_hash_table_lookup(earlier->ranks, rank);

		if (ended && *ended < later->started)
			return true;
	}
	return false;
}

static bool belongs(const struct attempt *later, const struct attempt *earlier, bool has_id)
{
	bool shares_comm = g_hash_table_find(later->comms, is_in, earlier->comms);
	bool differs = !shares_comm && g_hash_table_size(later->comms) &&
		       g_hash_table_size(earlier->comms);

	if (restarts(later, earlier))
		return false;
	if (shares_comm)
		return true;
	if (!has_id && (differs || g_hash_table_find(later->ranks, is_in, earlier->ranks)))
		return false;
	return later->started - (differs ? 0 : STARTS_SPREAD) <= earlier->ended;
}

static void insert(void *key, void *value, void *table)
{
	g_hash_table_insert(table, key, value);
}

static void merge(struct attempt *into, const struct attempt *later)
{
	into->ended = MAX(into->ended, later->ended);
	g_hash_table_foreach(later->ranks, insert, into->ranks);
	g_hash_table_foreach(later->comms, insert, into->comms);
}

/* The newest that it fits, among those of its job. */
static struct attempt *find_place(const struct member *members, const struct attempt *attempt,
				  const GPtrArray *found)
{
	const struct member *own = &members[attempt->leader];

	for (unsigned i = found->len; i--;) {
		struct attempt *earlier = found->pdata[i];
		const struct member *other = &members[earlier->leader];

		if (!strcmp(own->job_id, other->job_id) &&
		    (!*own->user || !*other->user || !strcmp(own->user, other->user)) &&
		    belongs(attempt, earlier, *own->job_id))
			return earlier;
	}
	return NULL;
}

void attempts_find(struct member *members, size_t count)
{
	g_autoptr(GPtrArray) linked = list_linked(members, count);
	g_autoptr(GPtrArray) found = g_ptr_array_new();

	for (unsigned i = 0; i < linked->len; i++) {
		struct attempt *attempt = linked->pdata[i];
		struct attempt *place = find_place(members, attempt, found);

		if (place) {
			merge(place, attempt);
			attempts_link(members, attempt->leader, place->leader);
		} else {
			g_ptr_array_add(found, attempt);
		}
	}
	for (size_t i = 0; i < count; i++)
		members[i].attempt = leader_of(members, i);
}
