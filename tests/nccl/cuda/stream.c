/* Streams and events. Each task is a thread, which first waits for the task before it. */
#include <pthread.h>
#include <stdbool.h>

#include "tests/nccl/cuda/kernel.h"
#include "tests/nccl/cuda/standin.h"

struct stream {
	uint64_t queued;
	uint64_t finished;
};

/* Has happened once this many of the stream's tasks have finished. */
struct event {
	struct stream *stream;
	uint64_t tasks;
};

struct task {
	struct event turn;
	struct event awaited; /* optional, as is the kernel */
	struct launch kernel;
};

struct dimensions {
	unsigned x, y, z;
};

enum { STREAMS_MAX = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

/* None is used twice, because an event may outlive its stream. */
static struct stream streams[STREAMS_MAX];
static _Atomic unsigned streams_made;

static struct event end_of(struct stream *stream, unsigned new_tasks)
{
	pthread_mutex_lock(&lock);

	struct event end = {stream, stream->queued};

	stream->queued += new_tasks;
	pthread_mutex_unlock(&lock);
	return end;
}

static void await(struct event event)
{
	pthread_mutex_lock(&lock);
	while (event.stream && event.stream->finished < event.tasks)
		pthread_cond_wait(&progress, &lock);
	pthread_mutex_unlock(&lock);
}

static void *run_task(void *argument)
{
	struct task *task = argument;

	await(task->turn);
	await(task->awaited);
	if (task->kernel.comm)
		kernel_run(&task->kernel);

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

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, UNUSED unsigned flags)
{
	unsigned index = streams_made++;

	if (index >= STREAMS_MAX)
		give_up("more than %d streams", STREAMS_MAX);
	*stream = &streams[index];
	return cudaSuccess;
}

cudaError_t cudaStreamDestroy(UNUSED cudaStream_t stream)
{
	return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
	pthread_mutex_lock(&lock);

	bool idle = stream->finished == stream->queued;

	pthread_mutex_unlock(&lock);
	return idle ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	await(end_of(stream, 0));
	return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, struct event *event, UNUSED unsigned flags)
{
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

cudaError_t cudaEventDestroy(struct event *event)
{
	free(event);
	return cudaSuccess;
}

/* All of NCCL's kernels take the same arguments, and the work that they point to says the rest. */
cudaError_t cudaLaunchKernel(UNUSED const void *code, UNUSED struct dimensions grid,
			     UNUSED struct dimensions block, void **arguments,
			     UNUSED size_t shared_bytes, cudaStream_t stream)
{
	struct launch kernel = {.comm = *(struct gpu_comm **)arguments[0],
				.channels = *(uint64_t *)arguments[1],
				.batches = *(struct batch **)arguments[2]};

	return enqueue(stream, (struct task){.kernel = kernel});
}
