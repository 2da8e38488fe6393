#include "common/jobs.h"

#include "common/attempts.h"
#include "common/pack.h"
#include "order.h"

static void free_job(void *job)
{
	g_ptr_array_unref(((struct job *)job)->processes);
	g_free(job);
}

static int live_first(const void *a, const void *b)
{
	const struct process *x = *(const struct process *const *)a;
	const struct process *y = *(const struct process *const *)b;

	return ORDER(x->ended != 0, y->ended != 0)
		       ?: by_host_and_rank(&x->header.self, &y->header.self);
}

static int by_id_and_age(const void *a, const void *b)
{
	const struct job *x = *(const struct job *const *)a, *y = *(const struct job *const *)b;
	const struct state_header *first =
		&((const struct process *)x->processes->pdata[0])->header;
	const struct state_header *second =
		&((const struct process *)y->processes->pdata[0])->header;

	return strverscmp(first->job_id, second->job_id) ?: strcmp(first->user, second->user)
		       ?: ORDER(y->started, x->started);
}

static struct member *find_attempts(const struct model *model)
{
	struct member *members = g_new(struct member, model->process_count + 1);

	for (size_t i = 0; i < model->process_count; i++) {
		const struct process *process = &model->processes[i];
		const struct state_header *header = &process->header;

		members[i] = (struct member){header->job_id,
					     header->user,
					     header->self.rank,
					     header->started,
					     process->ended ? last_life(header) : INT64_MAX,
					     process->comm_ids,
					     i};
	}
	attempts_find(members, model->process_count);
	return members;
}

GPtrArray *jobs_of(const struct model *model)
{
	g_autofree struct member *members = find_attempts(model);
	g_autofree struct job **by_attempt = g_new0(struct job *, model->process_count + 1);
	GPtrArray *jobs = g_ptr_array_new_with_free_func(free_job);

	for (size_t i = 0; i < model->process_count; i++) {
		struct job **job = &by_attempt[members[i].attempt];

		if (!*job) {
			*job = g_new(struct job, 1);
			**job = (struct job){g_ptr_array_new(), INT64_MAX, true};
			g_ptr_array_add(jobs, *job);
		}
		g_ptr_array_add((*job)->processes, &model->processes[i]);
		(*job)->started = MIN((*job)->started, members[i].started);
		(*job)->ended &= model->processes[i].ended != 0;
	}
	for (unsigned i = 0; i < jobs->len; i++)
		g_ptr_array_sort(((struct job *)jobs->pdata[i])->processes, live_first);
	g_ptr_array_sort(jobs, by_id_and_age);
	return jobs;
}
