/* What an end does with its connection: registers, posts, tests and checks. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/sim/caller/end.h"
#include "tests/sim/faults.h"
#include "tests/sim/gpu.h"

/* How far a sender with one tag may get ahead of those with others. */
enum { OVERTAKE_MOST = 48, THINK_ODDS = 4, THINKS_PER_LINK = 3, PAGE_BYTES = 4 * KIB };

void end_think(struct end *end)
{
	if (end->thinks_for && one_in(THINK_ODDS))
		end->resumes_at = world.now + draw_between(0, end->thinks_for);
}

/* Any descriptor will do for a dmabuf. NCCL closes its own at once. */
static enum nccl_result register_range(struct end *end, char *base, size_t size, void **memory)
{
	int kind = end->on_gpu ? NCCL_MEMORY_CUDA : NCCL_MEMORY_HOST;

	if (!end->by_dmabuf)
		return PLUGIN.register_memory(end->conn, base, size, kind, memory);

	int fd = eventfd(0, 0);
	enum nccl_result result = PLUGIN.register_dmabuf(end->conn, base, size, kind,
							 (uintptr_t)base % PAGE_BYTES, fd, memory);

	close(fd);
	return result;
}

static void **memory_of(struct end *end, unsigned message)
{
	return end->registers_each ? &end->memory[message] : &end->whole_memory;
}

/* Returns false if a registration was made to fail. */
static bool lend(struct end *end, const struct job *job)
{
	for (unsigned i = job->first; i < job->first + job->count; i++) {
		struct buffer *first = end->buffers[end->registers_each ? i : 0];
		struct buffer *last =
			end->buffers[end->registers_each ? i : end->link->message_count - 1];
		size_t size = (size_t)(last->bytes - first->bytes) + last->capacity;
		void **memory = memory_of(end, i);

		if (!*memory &&
		    FAILED_BY_FAULT(register_range(end, gpu_address(first), size, memory)))
			return false;
		buffer_lend(end->buffers[i]);
	}
	return true;
}

static void deregister(struct end *end, void **memory)
{
	require(!*memory || !PLUGIN.deregister_memory(end->conn, *memory), INVARIANT_ERROR,
		"%s: deregMr failed", end->name);
	*memory = NULL;
}

void end_deregister(struct end *end)
{
	deregister(end, &end->whole_memory);
	for (unsigned i = 0; i < end->link->message_count; i++) {
		deregister(end, &end->memory[i]);
		buffer_take_back(end->buffers[i], BUFFER_DEREGISTERED);
	}
}

static enum nccl_result post_send(struct end *end, struct job *job)
{
	const struct buffer *buffer = end->buffers[job->first];

	return PLUGIN.isend(end->conn, gpu_address(buffer), buffer->size,
			    end->link->tags[job->first], *memory_of(end, job->first), NULL,
			    &job->request);
}

static enum nccl_result post_receive(struct end *end, struct job *job)
{
	void *data[GROUP_MOST], *memory[GROUP_MOST];
	size_t capacities[GROUP_MOST];

	for (unsigned i = 0; i < job->count; i++) {
		memory[i] = *memory_of(end, job->first + i);
		data[i] = gpu_address(end->buffers[job->first + i]);
		capacities[i] = end->buffers[job->first + i]->capacity;
	}
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): NCCL's way of saying so */
	job->request = one_in(4) ? (void *)NCCL_OPTIONAL_COMPLETION : NULL;
	return PLUGIN.irecv(end->conn, (int)job->count, data, capacities,
			    &end->link->tags[job->first], memory, NULL, &job->request);
}

/* Receives go in order. Sends do so only within a tag. */
static struct job *next_job(struct end *end)
{
	if (!end->sends)
		return &end->jobs[end->posted];

	const int *tags = end->link->tags;
	unsigned first = end->oldest;

	while (end->jobs[first].posted)
		first++;

	unsigned limit = first + draw_below(MIN(end->job_count - first, OVERTAKE_MOST));

	for (unsigned i = first; i <= limit; i++) {
		if (!end->jobs[i].posted && tags[i] == tags[limit])
			return &end->jobs[i];
	}
	return &end->jobs[first];
}

static struct bounds *bytes_moved(const struct end *end)
{
	return end->sends ? &end->rank->sent : &end->rank->received;
}

static void tell_job(const struct end *end, const struct job *job, const char *verb)
{
	for (unsigned i = job->first; i < job->first + job->count; i++)
		tell("%s %s message %u: tag %d, %zu bytes of %zu", end->name, verb,
		     end->buffers[i]->message, end->link->tags[i], end->buffers[i]->size,
		     end->buffers[i]->capacity);
}

static bool may_post(const struct end *end)
{
	return end->posted < end->job_count && end->posted - end->done < end->depth &&
	       world.now >= end->resumes_at;
}

bool sends_completed(const struct link *link, unsigned first, unsigned count)
{
	for (unsigned i = first; i < first + count; i++) {
		if (link->sender.buffers[i]->state != BUFFER_COMPLETED)
			return false;
	}
	return true;
}

/* Only its own want of memory excuses an error to a receiver whose messages have all been sent. */
static void check_nothing_lost(const struct end *end, unsigned first, unsigned count)
{
	require(end->sends || end->host->lacks_memory || !sends_completed(end->link, first, count),
		INVARIANT_LOST_SEND, "%s got an error, and the send of message %u has completed",
		end->name, end->buffers[first + count - 1]->message);
}

/* Errors are sticky, so a post or a flush may get that of any of the first so many receives. */
static void check_sticky_error(const struct end *end, unsigned jobs)
{
	check_nothing_lost(end, 0, end->jobs[jobs - 1].first + end->jobs[jobs - 1].count);
}

static bool post_one(struct end *end, enum nccl_result *error)
{
	struct job *job = next_job(end);

	if (!lend(end, job))
		return false;
	*error = end->sends ? post_send(end, job) : post_receive(end, job);
	if (*error)
		check_sticky_error(end, end->posted + 1);
	if (*error || !job->request)
		return false;
	tell_job(end, job, "posts");
	job->posted = true;
	if (++end->posted == end->departs_after && one_in(2))
		faults_provoke((unsigned)(one_in(2) ? end : end->other)->host->index);
	end->resumes_at = world.now + draw_between(0, end->pace);
	if (draw_below(end->job_count) < THINKS_PER_LINK * THINK_ODDS)
		end_think(end);
	return true;
}

static void count_survivor(const struct buffer *buffer)
{
	if (buffer->size > EAGER_BYTES)
		report->tallies[TALLY_SHORT_SURVIVORS] += buffer->size < buffer->capacity;
	else
		report->tallies[TALLY_EAGER_SURVIVORS] += !buffer->on_gpu;
}

static void take_back(struct end *end, struct job *job, const int *sizes)
{
	tell_job(end, job, "completes");
	for (unsigned i = 0; i < job->count; i++) {
		struct buffer *buffer = end->buffers[job->first + i];

		require(!sizes || (size_t)sizes[i] == buffer->size, INVARIANT_DELIVERY,
			"%s: message %u has %zu bytes, and test says %d", end->name,
			buffer->message, buffer->size, sizes[i]);
		if (!end->sends) {
			require(end->other->jobs[job->first + i].posted, INVARIANT_DELIVERY,
				"%s: message %u has not been sent", end->name, buffer->message);
			buffer_verify(buffer);
		}
		if (end->other->departed)
			count_survivor(buffer);
		buffer_take_back(buffer, BUFFER_COMPLETED);
		bytes_moved(end)->least += buffer->size;
	}
}

static enum nccl_result post_flush(struct end *end, struct job *job)
{
	void *data[GROUP_MOST], *memory[GROUP_MOST];
	int sizes[GROUP_MOST];

	for (unsigned i = 0; i < job->count; i++) {
		memory[i] = *memory_of(end, job->first + i);
		data[i] = gpu_address(end->buffers[job->first + i]);
		sizes[i] = (int)end->buffers[job->first + i]->size;
	}

	enum nccl_result result =
		PLUGIN.iflush(end->conn, (int)job->count, data, sizes, memory, &job->request);

	if (result)
		check_sticky_error(end, end->posted);
	job->flushing = job->request;
	return result;
}

static void finish(struct end *end, struct job *job)
{
	for (unsigned i = job->first; i < job->first + job->count; i++) {
		gpu_check_visible(end->buffers[i]);
		deregister(end, &end->memory[i]);
	}
	end->done++;
	while (end->oldest < end->job_count && end->jobs[end->oldest].posted &&
	       !end->jobs[end->oldest].request)
		end->oldest++;
}

static bool test_one(struct end *end, struct job *job, enum nccl_result *error)
{
	int room[GROUP_MOST], *sizes = one_in(8) ? NULL : room, done = -1;

	*error = PLUGIN.test(job->request, &done, sizes);
	require(!*error || PLUGIN.test(job->request, &done, sizes) == *error, INVARIANT_ERROR,
		"%s: error %d does not stick", end->name, *error);
	if (*error && job->flushing)
		check_sticky_error(end, end->posted);
	else if (*error)
		check_nothing_lost(end, job->first, job->count);
	if (*error || !done)
		return false;
	job->request = NULL;
	report->tallies[TALLY_FLUSHES] += job->flushing;
	if (!job->flushing)
		take_back(end, job, sizes);
	if (!job->flushing && !end->sends && end->on_gpu && scenario.needs_flush)
		*error = post_flush(end, job);
	if (!*error && !job->request)
		finish(end, job);
	return !*error;
}

/* Mostly the oldest, as NCCL does. */
static struct job *job_to_test(struct end *end)
{
	unsigned from = end->oldest + (one_in(4) ? draw_below(end->posted - end->done) : 0);

	for (unsigned i = from; i < end->job_count; i++) {
		if (end->jobs[i].request)
			return &end->jobs[i];
	}
	return NULL;
}

bool end_work(struct end *end, enum nccl_result *error)
{
	unsigned before = end->posted + end->done;

	while (may_post(end) && post_one(end, error) && !one_in(2 * end->depth))
		continue;
	/* Behind a black hole, the time of its own error is what bounds the other end's wait. */
	if (end->leaves_it_to_timer && !faults_left_black_hole() && end->posted == end->job_count &&
	    end->other->stage < END_CLOSING)
		return end->posted + end->done != before;
	for (struct job *job; !*error && end->posted > end->done && (job = job_to_test(end));) {
		if (!test_one(end, job, error))
			break;
	}
	return end->posted + end->done != before;
}
