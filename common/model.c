#include "common/model.h"

#include <errno.h>
#include <stdlib.h>

#include "common/pack.h"
#include "order.h"

struct allowance {
	uid_t owner;
	size_t files;
	struct share {
		size_t processes;
		size_t rails_and_comms;
	} live, ended;
};

struct look {
	struct model model;
	const struct model *earlier;
	int64_t grace;
	struct allowance *allowances;
	size_t allowance_count;
	bool out_of_memory;
};

/* Makes room for element number `count`; the capacity is always the next power of two. */
static bool make_room(struct look *look, void *array_address, size_t count, size_t size)
{
	void **array = array_address;

	if (count & (count - 1))
		return true;

	void *larger = reallocarray(*array, count ? 2 * count : 1, size);

	if (larger)
		*array = larger;
	else
		look->out_of_memory = true;
	return larger != NULL;
}

#define MAKE_ROOM(look, array, count) make_room(look, &(array), count, sizeof(*(array)))

static int is_process(const void *id, const void *process)
{
	return ORDER(*(const uint64_t *)id, ((const struct process *)process)->header.self.process);
}

static int by_id(const void *a, const void *b)
{
	return is_process(&((const struct process *)a)->header.self.process, b);
}

static const struct process *find_process(const struct model *model, uint64_t id)
{
	if (!model->process_count)
		return NULL;
	return bsearch(&id, model->processes, model->process_count, sizeof(struct process),
		       is_process);
}

static int expired_by_id(const void *a, const void *b)
{
	const struct expired *x = a, *y = b;

	return ORDER(x->process, y->process);
}

static const struct expired *find_expired(const struct model *model, uint64_t id)
{
	if (!model->expired_count)
		return NULL;
	return bsearch(&(struct expired){.process = id}, model->expired, model->expired_count,
		       sizeof(struct expired), expired_by_id);
}

/* A kill leaves no time behind, and the last heartbeat of an idle or stopped process may be old. */
static int64_t end_time(const struct state_snapshot *snapshot, const struct model *before)
{
	const struct state_header *header = &snapshot->header;
	const struct process *earlier = find_process(before, header->self.process);
	const struct expired *expired = find_expired(before, header->self.process);

	if (expired)
		return expired->ended;
	if (earlier && earlier->ended)
		return earlier->ended;
	if (header->exited)
		return header->exited;
	if (earlier)
		return snapshot->read_at;
	return header->heartbeat > header->started ? header->heartbeat : header->started;
}

static struct allowance *find_allowance(struct look *look, uid_t owner)
{
	for (size_t i = 0; i < look->allowance_count; i++)
		if (look->allowances[i].owner == owner)
			return &look->allowances[i];
	if (!MAKE_ROOM(look, look->allowances, look->allowance_count))
		return NULL;
	look->allowances[look->allowance_count] = (struct allowance){.owner = owner};
	return &look->allowances[look->allowance_count++];
}

static bool admits(void *context, uid_t owner)
{
	struct allowance *allowance = find_allowance(context, owner);

	return allowance && allowance->files++ < USER_FILES_MAX;
}

static void add_process(struct look *look, const struct state_snapshot *snapshot, int64_t ended)
{
	struct model *model = &look->model;
	const struct process *earlier = find_process(look->earlier, snapshot->header.self.process);
	struct allowance *allowance = find_allowance(look, snapshot->owner);

	if (!allowance || !MAKE_ROOM(look, model->processes, model->process_count))
		return;

	struct share *used = ended ? &allowance->ended : &allowance->live;

	if (used->processes >= USER_PROCESSES_MAX ||
	    used->rails_and_comms >= USER_RAILS_AND_COMMS_MAX) {
		model->skipped[SKIP_OVER_LIMIT]++;
		return;
	}

	struct process *process = &model->processes[model->process_count];

	if (!process_build(process, snapshot, look->grace)) {
		look->out_of_memory = true;
		return;
	}
	process->ended = ended;
	if (earlier)
		process_follow(process, earlier);
	model->process_count++;
	used->processes++;
	used->rails_and_comms += process->rail_count + process->comm_count;
}

static struct expired describe_expired(const struct state_snapshot *snapshot, int64_t ended)
{
	struct expired expired = {snapshot->header.self.process, ended, snapshot->owner,
				  .bytes = snapshot->bytes};

	memcpy(expired.job_id, snapshot->header.job_id, sizeof(expired.job_id));
	return expired;
}

static void found(void *context, const char *name, const struct state_snapshot *snapshot)
{
	struct look *look = context;
	struct model *model = &look->model;

	(void)name;
	if (!liveness_has_ended(snapshot->liveness)) {
		add_process(look, snapshot, 0);
		return;
	}

	int64_t ended = end_time(snapshot, look->earlier);

	/* A date in the far future must not keep a process forever. */
	if (llabs(snapshot->read_at - ended) <= look->grace)
		add_process(look, snapshot, ended);
	else if (MAKE_ROOM(look, model->expired, model->expired_count))
		model->expired[model->expired_count++] = describe_expired(snapshot, ended);
}

static void skipped(void *context, const char *name, enum skip_reason reason)
{
	struct look *look = context;

	(void)name;
	look->model.skipped[reason]++;
}

/* A directory that changes while it is listed may name one file twice. */
static void sort_and_drop_repeats(struct model *model)
{
	struct process *processes = model->processes;
	size_t kept = 1;

	if (!model->process_count)
		return;
	qsort(processes, model->process_count, sizeof(*processes), by_id);
	for (size_t i = 1; i < model->process_count; i++) {
		if (by_id(&processes[kept - 1], &processes[i])) {
			processes[kept++] = processes[i];
		} else {
			process_release(&processes[i]);
			model->skipped[SKIP_DUPLICATE]++;
		}
	}
	model->process_count = kept;
}

bool model_refresh(struct model *model, const char *state_dir, int64_t grace)
{
	struct look look = {
		.model = {.state_dir = state_dir, .time = state_now()},
		.earlier = model,
		.grace = grace,
	};
	struct state_visitor visitor = {
		.found = found, .skipped = skipped, .admits = admits, .context = &look};
	int error = state_scan(state_dir, &visitor);

	free(look.allowances);
	if (look.out_of_memory || error == ENOMEM) {
		model_release(&look.model);
		return false;
	}
	/* The first job to start makes the directory. */
	look.model.error = error == ENOENT ? 0 : error;
	sort_and_drop_repeats(&look.model);
	if (look.model.expired_count)
		qsort(look.model.expired, look.model.expired_count, sizeof(struct expired),
		      expired_by_id);
	model_release(model);
	*model = look.model;
	return true;
}

void model_keep_job(struct model *model, const char *job_id)
{
	size_t kept = 0;

	for (size_t i = 0; i < model->process_count; i++)
		if (is_job(model->processes[i].header.job_id, job_id))
			model->processes[kept++] = model->processes[i];
		else
			process_release(&model->processes[i]);
	model->process_count = kept;
}

void model_release(struct model *model)
{
	for (size_t i = 0; i < model->process_count; i++)
		process_release(&model->processes[i]);
	free(model->processes);
	free(model->expired);
	*model = (struct model){0};
}
