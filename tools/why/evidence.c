#include "tools/why/evidence.h"

#include <string.h>

#include "tools/trace/words.h"

static unsigned hash_stall(const void *stall)
{
	return g_int64_hash(&((const struct stall *)stall)->wait.conn);
}

static int same_stall(const void *a, const void *b)
{
	const struct wait *first = &((const struct stall *)a)->wait;
	const struct wait *second = &((const struct stall *)b)->wait;

	return first->conn == second->conn && first->direction == second->direction;
}

static void free_contact(void *contact)
{
	g_free(((struct contact *)contact)->paths);
	g_free(contact);
}

void seen_activity_release(struct seen_activity *activity)
{
	g_free(activity->rails);
	g_free(activity->comms);
	g_free(activity->collectives);
}

static void free_process(void *data)
{
	struct process *process = data;

	g_hash_table_destroy(process->stalls);
	g_hash_table_destroy(process->contacts);
	g_hash_table_destroy(process->peers);
	rail_evidence_release(&process->rails);
	seen_activity_release(&process->activity);
	if (process->comm_ids)
		g_array_unref(process->comm_ids);
	g_free(process);
}

void evidence_init(struct evidence *evidence)
{
	*evidence = (struct evidence){
		.by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_process),
		.processes = g_ptr_array_new(),
		.attempts = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
		.answering_hosts = new_lines(),
		.silent_hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.rail_errors = rail_errors_new(),
		.notes = new_lines(),
	};
}

void evidence_release(struct evidence *evidence)
{
	g_hash_table_destroy(evidence->by_id);
	g_ptr_array_unref(evidence->processes);
	g_hash_table_destroy(evidence->rail_errors);
	g_ptr_array_unref(evidence->notes);
	g_ptr_array_unref(evidence->attempts);
	g_ptr_array_unref(evidence->answering_hosts);
	g_hash_table_destroy(evidence->silent_hosts);
}

GPtrArray *new_lines(void)
{
	return g_ptr_array_new_with_free_func(g_free);
}

void add_line(GPtrArray *lines, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_ptr_array_add(lines, g_strdup_vprintf(format, arguments));
	va_end(arguments);
}

static struct process *process_named(struct evidence *evidence, const struct identity *who)
{
	struct process *process = g_hash_table_lookup(evidence->by_id, &who->process);

	if (process)
		return process;
	process = g_new0(struct process, 1);
	process->id = *who;
	process->exit_status = -1;
	process->stalls = g_hash_table_new_full(hash_stall, same_stall, g_free, NULL);
	process->contacts = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_contact);
	process->peers = g_hash_table_new(NULL, NULL);
	rail_evidence_init(&process->rails);
	g_hash_table_insert(evidence->by_id, &process->id.process, process);
	g_ptr_array_add(evidence->processes, process);
	return process;
}

struct process *evidence_speaker(struct evidence *evidence, const struct identity *who,
				 const char job_id[JOB_ID_BYTES], int64_t time)
{
	struct process *process = process_named(evidence, who);

	if (who->pid) {
		identity_learn(&process->id, who, true);
		memcpy(process->job_id, job_id, sizeof(process->job_id));
	}
	if (time >= process->last_seen) {
		process->last_seen = time;
		process->source = evidence->sources + 1;
	}
	return process;
}

static struct process *peer_named(struct evidence *evidence, const struct process *speaker,
				  const struct identity *who)
{
	if (!who->process)
		return NULL;

	struct process *peer = process_named(evidence, who);

	g_hash_table_add(speaker->peers, peer);
	identity_learn(&peer->id, who, false);
	if (!peer->source)
		memcpy(peer->job_id, speaker->job_id, sizeof(peer->job_id));
	return peer;
}

static struct stall *find_stall(const struct process *process, uint64_t conn, uint8_t direction)
{
	struct stall key;

	key.wait.conn = conn;
	key.wait.direction = direction;
	return g_hash_table_lookup(process->stalls, &key);
}

static struct stall *put_wait(struct evidence *evidence, struct process *waiter, int64_t time,
			      const struct wait *wait)
{
	size_t bytes = offsetof(struct wait, paths) + wait->path_count * sizeof(*wait->paths);
	struct stall *stall = find_stall(waiter, wait->conn, wait->direction);

	if (stall)
		g_hash_table_steal(waiter->stalls, stall);
	stall = g_realloc(stall ?: g_malloc0(offsetof(struct stall, wait)),
			  offsetof(struct stall, wait) + bytes);
	memcpy(&stall->wait, wait, bytes);
	stall->waiter = waiter;
	stall->peer = peer_named(evidence, waiter, &wait->peer);
	stall->seen = time;
	stall->moved_on = false;
	g_hash_table_add(waiter->stalls, stall);
	return stall;
}

void evidence_add_wait(struct evidence *evidence, struct process *waiter, int64_t time,
		       const struct wait *wait)
{
	struct stall *before = find_stall(waiter, wait->conn, wait->direction);

	if (before && (time < before->seen || (before->kept && !before->promoted)))
		return;
	if (before && before->wait.stuck && wait->reason == before->wait.reason &&
	    time - wait->age > before->seen) {
		before->earlier_waits++;
		before->longest_earlier = MAX(before->longest_earlier, before->wait.age);
	}
	put_wait(evidence, waiter, time, wait);
}

void evidence_keep_wait(struct evidence *evidence, struct process *waiter, int64_t time,
			const struct wait *wait, bool promote)
{
	struct stall *stall = put_wait(evidence, waiter, time, wait);

	stall->kept = true;
	stall->promoted = promote && !wait->stuck && wait->reason != WAIT_CALLER_NOT_POLLING;
	stall->wait.stuck |= stall->promoted;
}

void evidence_add_progress(struct process *process, int64_t time, uint64_t conn, uint8_t direction)
{
	struct stall *stall = find_stall(process, conn, direction);

	if (stall && time > stall->seen && !stall_failed(stall))
		stall->moved_on = true;
}

static void note_path(struct contact *contact, const struct path_note *path)
{
	unsigned i = 0;

	while (i < contact->path_count && !is_same_path(&contact->paths[i], path))
		i++;
	if (i == DEVICE_RAILS_MAX)
		return;
	if (i == contact->path_count)
		contact->paths = g_renew(struct path_note, contact->paths, ++contact->path_count);
	contact->paths[i] = *path;
}

void evidence_add_path(struct evidence *evidence, struct process *process, int64_t time,
		       const struct identity *peer, const struct path_note *path)
{
	if (!peer_named(evidence, process, peer) || path->result == PROBE_NONE)
		return;

	struct contact *contact = g_hash_table_lookup(process->contacts, &peer->process);

	if (!contact) {
		contact = g_new0(struct contact, 1);
		contact->peer = peer->process;
		g_hash_table_insert(process->contacts, &contact->peer, contact);
	}
	if (time >= MAX(contact->last_answer, contact->last_failure))
		note_path(contact, path);
	if (path->result == PROBE_OK)
		contact->last_answer = MAX(contact->last_answer, time);
	else
		contact->last_failure = MAX(contact->last_failure, time);
}

/* A failure may never be reported as a wait: NCCL can close the connection at once. */
static struct wait wait_of_failure(const struct process *process, const struct event *event)
{
	const struct contact *contact =
		g_hash_table_lookup(process->contacts, &event->peer.process);
	struct wait wait = {
		.comm = event->comm,
		.conn = event->conn,
		.peer = event->peer,
		.direction = event->direction,
		.age = event->from == STAGE_CONNECTED ? 0 : event->duration,
	};

	if (contact && contact->path_count) {
		wait.path_count = contact->path_count;
		memcpy(wait.paths, contact->paths, contact->path_count * sizeof(*wait.paths));
	}
	return wait;
}

static void add_failure(struct evidence *evidence, struct process *process, struct stall *stall,
			int64_t time, const struct event *event)
{
	if (!stall || stall->moved_on || time - stall->seen >= WAIT_REPEATS_WITHIN_NS) {
		struct wait wait = wait_of_failure(process, event);

		stall = put_wait(evidence, process, time, &wait);
	}
	/* An abort is NCCL's answer to trouble, and tells nothing unless it ends a stuck wait. */
	stall->wait.stuck |= event->failure != FAILURE_ABORTED;
	stall->failed_in = event->from;
	stall->wait.stage = STAGE_FAILED;
	stall->wait.failure = event->failure;
}

static void add_stage(struct evidence *evidence, struct process *process, int64_t time,
		      const struct event *event)
{
	struct stall *stall = find_stall(process, event->conn, event->direction);

	peer_named(evidence, process, &event->peer);
	if (event->to == STAGE_CONNECTED)
		process->last_connected = MAX(process->last_connected, time);
	if (event->to == STAGE_FAILED) {
		add_failure(evidence, process, stall, time, event);
		return;
	}
	if (!stall || time < stall->seen || stall->closed)
		return;

	/* A handshake that is closed half-way was given up, and so its wait never ended. */
	bool given_up = event->to == STAGE_CLOSING && event->from != STAGE_CONNECTED &&
			event->from != STAGE_LISTENING && stall->wait.stuck && stall_stands(stall);

	if (given_up || stall_failed(stall))
		stall->closed = true;
	else
		stall->moved_on = true;
}

void evidence_add_event(struct evidence *evidence, struct process *process, int64_t time,
			const struct event *event)
{
	if (event->kind == EVENT_CONN_STAGE)
		add_stage(evidence, process, time, event);
	else if (event->kind == EVENT_PROBE_RESULT)
		evidence_add_path(evidence, process, time, &event->peer, &event->path);
}

bool stall_failed(const struct stall *stall)
{
	return stall->wait.failure != FAILURE_NONE;
}

bool stall_stands(const struct stall *stall)
{
	if (stall->kept)
		return true;
	/* A process that has connected again since has got over it. */
	if (stall->closed)
		return stall->waiter->last_connected < stall->seen;
	if (stall_failed(stall))
		return true;
	return !stall->moved_on && stall->waiter->last_seen - stall->seen < WAIT_REPEATS_WITHIN_NS;
}

bool stall_is_broken(const struct stall *stall)
{
	return stall_failed(stall) && stall->wait.failure != FAILURE_ABORTED;
}

bool wait_is_forsaken(const struct wait *wait)
{
	return (wait->reason == WAIT_PEER_NOT_SENDING || wait->reason == WAIT_PEER_NOT_RECEIVING) &&
	       wait->caller_idle >= MAX(wait->age / 4 * 3, NS_PER_S);
}

bool stall_is_unpolled(const struct stall *stall)
{
	return !stall_is_broken(stall) &&
	       (stall->wait.reason == WAIT_CALLER_NOT_POLLING || wait_is_forsaken(&stall->wait));
}

bool stall_is_unpolled_accept(const struct stall *stall)
{
	return stall_is_unpolled(stall) && stall->wait.direction == DIRECTION_RECV &&
	       stall->wait.stage != STAGE_CONNECTED && !stall_failed(stall);
}

bool stall_is_cut_off(const struct stall *stall)
{
	if (stall_is_broken(stall))
		return stall->wait.failure == FAILURE_CONNECT_TIMEOUT ||
		       stall->wait.failure == FAILURE_PEER_TIMEOUT;
	return stall->wait.reason == WAIT_NO_RAIL_ANSWERS || stall->wait.reason == WAIT_PEER_SILENT;
}

const struct identity *stall_peer(const struct stall *stall)
{
	return stall->peer ? &stall->peer->id : &stall->wait.peer;
}

enum hearing hearing(const struct process *process, const struct process *peer)
{
	const struct contact *contact = g_hash_table_lookup(process->contacts, &peer->id.process);

	if (!contact)
		return HEARING_UNKNOWN;
	for (unsigned i = 0; i < contact->path_count; i++)
		if (contact->paths[i].result == PROBE_OK && contact->paths[i].state != PATH_UNUSED)
			return HEARING_ANSWERS;
	return contact->last_answer > contact->last_failure ? HEARING_ANSWERS : HEARING_NOTHING;
}

bool process_has_ended(const struct process *process)
{
	return process->presence == PRESENCE_EXITED || process->presence == PRESENCE_KILLED;
}

bool process_is_frozen(const struct process *process)
{
	return process->presence == PRESENCE_STOPPED || process->was_stopped;
}

static int is_aborted(void *stall, void *same, void *unused)
{
	(void)same;
	(void)unused;
	return ((struct stall *)stall)->wait.failure == FAILURE_ABORTED;
}

const struct stall *aborted_in(const struct process *process)
{
	return g_hash_table_find(process->stalls, is_aborted, NULL);
}

int compare_processes(const void *a, const void *b)
{
	const struct process *first = *(struct process *const *)a;
	const struct process *second = *(struct process *const *)b;
	int order = strcmp(first->job_id, second->job_id) ?: ORDER(first->attempt, second->attempt);

	return order ? order : compare_identities(&first->id, &second->id);
}
