#include "tools/why/blockages.h"

#include "common/collectives.h"

/* One rank of one communicator. */
struct seat {
	struct process *process;
	const struct comm_collectives *record;
};

#define for_each_seat(item, seats) array_for_each (const struct seat, item, seats)
/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_latest(item, record) \
	for (const struct collective *item = (record)->latest; \
	     item < (record)->latest + (record)->latest_count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

bool was_out_of_action(const struct process *process, const struct process *waiter, int64_t age)
{
	if (process_is_frozen(process))
		return true;
	if (!process_has_ended(process) || process == waiter)
		return false;
	return process->heartbeat < waiter->heartbeat - age + MIN(age / 2, 2 * NS_PER_S);
}

int64_t idle_in_collectives(const struct process *process)
{
	int64_t idle = INT64_MAX;

	for (uint32_t i = 0; i < process->activity.collectives_count; i++)
		if (process->activity.collectives[i].latest_count)
			idle = MIN(idle, collectives_idle(&process->activity.collectives[i]));
	return idle;
}

static struct awaited awaited_of(const struct seat *seat, const struct collective *collective)
{
	return (struct awaited){seat->record->id,
				seat->record->name,
				collective->operation,
				collective->numbered,
				collective->sequence,
				collective->bytes,
				collective_wait(seat->record, collective)};
}

static const struct collective *find_collective(const struct seat *seat,
						const struct awaited *wanted)
{
	for_each_latest (it, seat->record)
		if (it->numbered && it->operation == wanted->operation &&
		    it->sequence == wanted->sequence)
			return it;
	return NULL;
}

/* An abort ends every kernel, and those then pass for finished. */
static uint64_t finished_count(const struct seat *seat, unsigned operation)
{
	return seat->record->ended && seat->record->follows_kernels
		       ? 0
		       : seat->record->finished[operation];
}

static bool has_reached(const struct seat *seat, const struct awaited *awaited)
{
	return collectives_reached(seat->record, awaited->operation) > awaited->sequence;
}

static bool has_finished(const struct seat *seat, const struct awaited *awaited)
{
	return awaited->numbered && finished_count(seat, awaited->operation) > awaited->sequence;
}

/* To end a communicator in mid-collective is to give up on it, however soon. */
static bool is_long(const struct seat *seat, int64_t age)
{
	int64_t threshold = seat->process->stuck_after;

	if (seat->record->ended && collective_awaited(seat->record))
		threshold = MIN(threshold, NS_PER_S);
	return age >= threshold;
}

/* How long it has been in that one, or beyond it on the host; -1 if it is not waiting there. */
static int64_t wait_in(const struct seat *seat, struct awaited *awaited)
{
	const struct collective *own = find_collective(seat, awaited);

	if (!has_reached(seat, awaited) || has_finished(seat, awaited))
		return -1;
	if (!own)
		return collectives_idle(seat->record);
	awaited->bytes = awaited->bytes ?: own->bytes;
	return own->progress == PROGRESS_FINISHED ? own->age : collective_wait(seat->record, own);
}

/* Only the root of a broadcast or the leaves of a reduce can finish before all have entered. */
static uint64_t first_missed(const GArray *seats, unsigned operation)
{
	bool needs_all = operation != OPERATION_BROADCAST && operation != OPERATION_REDUCE;
	uint64_t reached = UINT64_MAX, finished = 0;

	for_each_seat (seat, seats) {
		reached = MIN(reached, collectives_reached(seat->record, operation));
		finished = MAX(finished, finished_count(seat, operation));
	}
	return needs_all ? MAX(reached, finished) : reached;
}

/* Ages come from a coarse clock. */
static bool comes_before(const struct seat *seat, const struct awaited *a, const struct awaited *b)
{
	const struct collective *first = find_collective(seat, a),
				*second = find_collective(seat, b);

	return first && second && first < second;
}

/* The collective in which this rank has long waited. Returns false if there is none. */
static bool find_position(const struct seat *seat, const uint64_t missed[NUMBERED_OPERATIONS],
			  struct awaited *position)
{
	const struct collective *running = collective_awaited(seat->record);

	*position = running ? awaited_of(seat, running) : (struct awaited){.age = -1};
	for (uint8_t operation = 0; !running && operation < NUMBERED_OPERATIONS; operation++) {
		struct awaited ahead = {seat->record->id, seat->record->name, operation, true,
					.sequence = missed[operation]};

		ahead.age = wait_in(seat, &ahead);
		if (ahead.age > position->age || (ahead.age >= 0 && ahead.age == position->age &&
						  comes_before(seat, &ahead, position)))
			*position = ahead;
	}
	return position->age >= 0 && is_long(seat, position->age);
}

static bool is_same(const struct awaited *a, const struct awaited *b)
{
	return a->operation == b->operation && a->sequence == b->sequence &&
	       a->numbered == b->numbered;
}

static void free_blockage(void *data)
{
	struct blockage *blockage = data;

	g_ptr_array_unref(blockage->waiting);
	g_ptr_array_unref(blockage->odd);
	g_free(blockage);
}

static struct blockage *add_blockage(GPtrArray *all, const GArray *seats,
				     const struct awaited *awaited)
{
	struct blockage *blockage = g_new(struct blockage, 1);
	int32_t size = g_array_index(seats, struct seat, 0).record->size;

	*blockage = (struct blockage){
		BLOCKED_WITH_ALL_IN, *awaited, g_ptr_array_new(), g_ptr_array_new(),
		.unseen = size > (int32_t)seats->len ? (unsigned)size - seats->len : 0};
	g_ptr_array_add(all, blockage);
	return blockage;
}

/* `theirs` may be NULL. */
static void add_odd(struct blockage *blockage, enum blockage_kind kind, const struct seat *seat,
		    const struct awaited *theirs)
{
	const struct comm_collectives *record = seat->record;

	if (!blockage->odd->len) {
		const struct collective *own = find_collective(seat, &blockage->awaited);

		blockage->kind = kind;
		blockage->is_on_gpu =
			kind == BLOCKED_BY_ABSENCE && own && own->progress == PROGRESS_ENTERED;
		blockage->has_theirs = theirs || record->latest_count;
		if (blockage->has_theirs)
			blockage->theirs =
				theirs ? *theirs
				       : awaited_of(seat,
						    &record->latest[record->latest_count - 1]);
	}
	g_ptr_array_add(blockage->odd, seat->process);
}

/*
 * NCCL reorders a group before it numbers it, so the size of one that is
 * only called says nothing.
 */
static const struct collective *find_sized(const struct seat *seat, const struct awaited *wanted)
{
	const struct collective *found = find_collective(seat, wanted);

	return found && found->progress != PROGRESS_CALLED ? found : NULL;
}

/* The size that more than half agree on, if there is one, and else any. */
static uint64_t usual_size(const GArray *seats, const struct awaited *awaited)
{
	uint64_t leader = 0;
	unsigned lead = 0;

	for_each_seat (seat, seats) {
		const struct collective *own = find_sized(seat, awaited);

		if (own && !lead)
			leader = own->bytes;
		if (own)
			lead = own->bytes == leader ? lead + 1 : lead - 1;
	}
	return leader;
}

static bool sizes_differ(const GArray *seats, const struct awaited *awaited)
{
	for_each_seat (seat, seats) {
		const struct collective *own = find_sized(seat, awaited);

		if (own && own->bytes != awaited->bytes)
			return true;
	}
	return false;
}

static void add_size_mismatch(GPtrArray *all, const GArray *seats, struct awaited awaited)
{
	awaited.bytes = usual_size(seats, &awaited);

	struct blockage *blockage = add_blockage(all, seats, &awaited);

	for_each_seat (seat, seats) {
		const struct collective *own = find_sized(seat, &awaited);

		if (own && own->bytes != awaited.bytes) {
			struct awaited theirs = awaited_of(seat, own);

			add_odd(blockage, BLOCKED_BY_SIZE, seat, &theirs);
		} else {
			g_ptr_array_add(blockage->waiting, seat->process);
		}
	}
}

/* A wrong size may end in an error at once, or hang only a later collective. */
static bool find_size_mismatch(GPtrArray *all, const GArray *seats, const struct seat *troubled)
{
	for_each_latest (it, troubled->record) {
		struct awaited awaited = awaited_of(troubled, it);

		if (it->numbered && it->progress != PROGRESS_CALLED &&
		    sizes_differ(seats, &awaited)) {
			add_size_mismatch(all, seats, awaited);
			return true;
		}
	}
	return false;
}

/* Where each of a communicator's ranks waits. */
struct standing {
	const GArray *seats;
	struct awaited *positions; /* by seat; the age is negative where it does not wait */
	const struct seat *usual; /* one that waits in the same collective as most others that do */
};

static const struct awaited *position_of(const struct standing *standing, const struct seat *seat)
{
	const struct awaited *position =
		&standing->positions[seat - (const struct seat *)standing->seats->data];

	return position->age >= 0 ? position : NULL;
}

static struct standing take_standing(const GArray *seats)
{
	struct standing standing = {seats, .positions = g_new(struct awaited, seats->len)};
	uint64_t missed[NUMBERED_OPERATIONS];
	unsigned lead = 0;

	for (unsigned operation = 0; operation < NUMBERED_OPERATIONS; operation++)
		missed[operation] = first_missed(seats, operation);
	for (unsigned i = 0; i < seats->len; i++) {
		const struct seat *seat = &g_array_index(seats, struct seat, i);
		struct awaited *position = &standing.positions[i];

		/* What a stopped process last waited for may have come long since. */
		if (process_is_frozen(seat->process) || !find_position(seat, missed, position)) {
			position->age = -1;
		} else if (position->operation != OPERATION_SEND &&
			   position->operation != OPERATION_RECEIVE) {
			standing.usual = lead ? standing.usual : seat;
			lead = is_same(position, position_of(&standing, standing.usual)) ? lead + 1
											 : lead - 1;
		}
	}
	return standing;
}

/* Neither has the other's collective behind it, so each waits for the other to change its mind. */
static bool is_elsewhere(const struct standing *standing, const struct seat *seat)
{
	const struct awaited *usual = position_of(standing, standing->usual),
			     *own = position_of(standing, seat);

	if (!own || !own->numbered || !usual->numbered || own->operation == usual->operation)
		return false;
	if (collective_awaited(seat->record) && collective_awaited(standing->usual->record))
		return !has_finished(seat, usual) && !has_finished(standing->usual, own);
	/* Of two that a host has entered, nothing tells which one its GPU is in. */
	return !has_reached(seat, usual) && !has_reached(standing->usual, own);
}

static bool is_absent(const struct seat *seat, const struct seat *waiter,
		      const struct awaited *awaited)
{
	if (has_finished(seat, awaited))
		return false;
	return was_out_of_action(seat->process, waiter->process, awaited->age) ||
	       (awaited->numbered && !has_reached(seat, awaited));
}

static void add_collective(GPtrArray *all, const struct standing *standing)
{
	struct blockage *blockage =
		add_blockage(all, standing->seats, position_of(standing, standing->usual));
	struct awaited *awaited = &blockage->awaited;

	for_each_seat (seat, standing->seats)
		if (is_elsewhere(standing, seat))
			add_odd(blockage, BLOCKED_BY_OPERATION, seat, position_of(standing, seat));
	for_each_seat (seat, standing->seats) {
		const struct awaited *own = position_of(standing, seat);

		if (is_elsewhere(standing, seat))
			continue;
		if (blockage->kind != BLOCKED_BY_OPERATION &&
		    is_absent(seat, standing->usual, awaited)) {
			add_odd(blockage, BLOCKED_BY_ABSENCE, seat, NULL);
		} else if (own) {
			g_ptr_array_add(blockage->waiting, seat->process);
			awaited->age = MAX(awaited->age, is_same(own, awaited) ? own->age : 0);
		}
	}
}

static int has_rank(const void *rank, const void *seat)
{
	return ORDER(*(const int32_t *)rank, ((const struct seat *)seat)->record->rank);
}

static int by_rank(const void *a, const void *b)
{
	return has_rank(&((const struct seat *)a)->record->rank, b);
}

/* A send may have no parts in its own process, and a record has no room for a long queue. */
static bool may_be_in_match(const struct seat *peer, const struct seat *seat,
			    const struct collective *own)
{
	unsigned unfinished = 0;

	for_each_latest (it, peer->record) {
		if (it->progress == PROGRESS_FINISHED ||
		    (it->operation != OPERATION_SEND && it->operation != OPERATION_RECEIVE))
			continue;
		if (it->peer == seat->record->rank && it->operation != own->operation)
			return true;
		unfinished++;
	}
	return peer->record->latest_count == COLLECTIVES_KEPT && unfinished >= COLLECTIVES_KEPT / 2;
}

static void add_transfer(GPtrArray *all, const struct standing *standing, const struct seat *seat)
{
	const struct collective *own = collective_awaited(seat->record);
	const struct seat *peer = bsearch(&own->peer, standing->seats->data, standing->seats->len,
					  sizeof(*peer), has_rank);
	struct blockage *blockage = add_blockage(all, standing->seats, position_of(standing, seat));

	blockage->unseen = !peer;
	g_ptr_array_add(blockage->waiting, seat->process);
	if (peer && (!may_be_in_match(peer, seat, own) ||
		     was_out_of_action(peer->process, seat->process, blockage->awaited.age)))
		add_odd(blockage, BLOCKED_BY_ABSENCE, peer, NULL);
}

static const struct seat *find_cut_short(const GArray *seats)
{
	for_each_seat (seat, seats)
		if ((seat->record->ended || process_has_ended(seat->process) ||
		     g_hash_table_size(seat->process->stalls)) &&
		    collective_awaited(seat->record))
			return seat;
	return NULL;
}

static void examine(void *id, void *data, void *all)
{
	GArray *seats = data;

	(void)id;
	g_array_sort(seats, by_rank);

	struct standing standing = take_standing(seats);
	const struct seat *troubled = standing.usual ?: find_cut_short(seats);

	if (!(troubled && find_size_mismatch(all, seats, troubled)) && standing.usual)
		add_collective(all, &standing);
	for_each_seat (seat, seats) {
		const struct awaited *own = position_of(&standing, seat);

		if (own &&
		    (own->operation == OPERATION_SEND || own->operation == OPERATION_RECEIVE))
			add_transfer(all, &standing, seat);
	}
	g_free(standing.positions);
}

static int longest_first(const void *a, const void *b)
{
	const struct awaited *x = &(*(struct blockage *const *)a)->awaited;
	const struct awaited *y = &(*(struct blockage *const *)b)->awaited;

	return ORDER(y->age, x->age) ?: ORDER(x->comm, y->comm);
}

static void take_seats(GHashTable *comms, struct process *process)
{
	for (uint32_t i = 0; i < process->activity.collectives_count; i++) {
		struct seat seat = {process, &process->activity.collectives[i]};
		GArray *seats = g_hash_table_lookup(comms, &seat.record->id);

		if (!seat.record->id)
			continue;
		if (!seats)
			g_hash_table_insert(comms, (void *)&seat.record->id,
					    seats = g_array_new(false, false, sizeof(seat)));
		g_array_append_val(seats, seat);
	}
}

GPtrArray *blockages_find(const GPtrArray *processes)
{
	g_autoptr(GHashTable) comms = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
							    (GDestroyNotify)g_array_unref);
	GPtrArray *all = g_ptr_array_new_with_free_func(free_blockage);
	struct blockage *blockage;
	struct process *process;

	list_for_each (process, processes)
		take_seats(comms, process);
	g_hash_table_foreach(comms, examine, all);
	list_for_each (blockage, all) {
		g_ptr_array_sort(blockage->waiting, compare_processes);
		g_ptr_array_sort(blockage->odd, compare_processes);
	}
	g_ptr_array_sort(all, longest_first);
	return all;
}
