/* Streams and events. Each task is a thread, which first waits for the task before it. */
#include <pthread.h>
#include <stdint.h>

#include "tests/nccl/cuda/standin.h"

struct stream {
	uint64_t queued;
	uint64_t finished;
	struct stream *older;
};

/* Has happened once this many of the stream's tasks have finished. */
struct event {
	struct stream *stream;
	uint64_t tasks;
};

struct task {
	struct event turn;
	struct event awaited; /* optional, as is the function */
	void (*function)(void *);
	void *argument;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static struct stream default_stream;

/* None is freed, because an event may outlive its stream. */
static struct stream *newest_stream;

static struct event end_of(struct stream *stream, unsigned new_tasks)
{
	struct event end = {.stream = stream ? stream : &default_stream};

	pthread_mutex_lock(&lock);
	end.tasks = end.stream->queued;
	end.stream->queued += new_tasks;
	pthread_mutex_unlock(&lock);
	return end;
}

static bool is_pending(struct event event)
{
	return event.stream && event.stream->finished < event.tasks;
}

static cudaError_t query(struct event event)
{
	pthread_mutex_lock(&lock);

	bool pending = is_pending(event);

	pthread_mutex_unlock(&lock);
	return pending ? cudaErrorNotReady : cudaSuccess;
}

static cudaError_t await(struct event event)
{
	pthread_mutex_lock(&lock);
	while (is_pending(event))
		pthread_cond_wait(&progress, &lock);
	pthread_mutex_unlock(&lock);
	return cudaSuccess;
}

static void *run_task(void *argument)
{
	struct task *task = argument;

	await(task->turn);
	await(task->awaited);
	if (task->function)
		task->function(task->argument);

	pthread_mutex_lock(&lock);
	task->turn.stream->finished++;
	pthread_cond_broadcast(&progress);
	pthread_mutex_unlock(&lock);
	free(task);
	return NULL;
}

static cudaError_t enqueue(struct stream *stream, struct task wanted)
{
	struct task *task = malloc(sizeof(*task));
	pthread_t thread;

	if (!task)
		return cudaErrorMemoryAllocation;
	*task = wanted;
	task->turn = end_of(stream, 1);
	if (pthread_create(&thread, NULL, run_task, task))
		give_up("cannot start a thread");
	pthread_detach(thread);
	return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void *), void *argument)
{
	return enqueue(stream, (struct task){.function = function, .argument = argument});
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, UNUSED unsigned flags)
{
	*stream = calloc(1, sizeof(**stream));
	if (!*stream)
		return cudaErrorMemoryAllocation;
	pthread_mutex_lock(&lock);
	(*stream)->older = newest_stream;
	newest_stream = *stream;
	pthread_mutex_unlock(&lock);
	return cudaSuccess;
}

cudaError_t cudaStreamDestroy(UNUSED cudaStream_t stream)
{
	return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
	return query(end_of(stream, 0));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	return await(end_of(stream, 0));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, struct event *event, UNUSED unsigned flags)
{
	if (query(*event) == cudaSuccess)
		return cudaSuccess;
	return enqueue(stream, (struct task){.awaited = *event});
}

cudaError_t cudaEventCreateWithFlags(struct event **event, UNUSED unsigned flags)
{
	*event = calloc(1, sizeof(**event));
	return *event ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventRecord(struct event *event, cudaStream_t stream)
{
	*event = end_of(stream, 0);
	return cudaSuccess;
}

cudaError_t cudaEventQuery(struct event *event)
{
	return query(*event);
}

cudaError_t cudaEventSynchronize(struct event *event)
{
	return await(*event);
}

cudaError_t cudaEventDestroy(struct event *event)
{
	free(event);
	return cudaSuccess;
}
