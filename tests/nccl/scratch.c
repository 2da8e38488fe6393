/*
 * The plugin's scratch memory among a job's own CUDA calls, on the stand-in or on a real GPU.
 * Usage: scratch capture|busy|reset. The status is 77 if there is no GPU that a NIC could reach.
 */
#include "plugin/gpu/scratch.h"

#include <cuda_runtime.h>
#include <err.h>
#include <semaphore.h>
#include <string.h>

enum { JOB_BYTES = 2 << 20, NO_GPU = 77 };

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "not true: %s", #condition))

static void *allocate(void)
{
	void *memory = NULL;

	REQUIRE(!cudaMalloc(&memory, JOB_BYTES));
	return memory;
}

static cudaStream_t new_stream(void)
{
	cudaStream_t stream = NULL;

	REQUIRE(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	return stream;
}

static void *scratch_beside(const void *memory)
{
	struct gpu_sample sample = {0};

	scratch_prepare(memory);
	REQUIRE(scratch_find(gpu_of(memory), &sample));
	REQUIRE(gpu_of(sample.base) == gpu_of(memory));
	return sample.base;
}

static void leaves_a_capture_whole(void)
{
	void *memory = allocate();
	cudaStream_t stream = new_stream();
	cudaGraph_t graph;

	REQUIRE(!cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	scratch_beside(memory);
	REQUIRE(!cudaStreamEndCapture(stream, &graph));
}

static void await_release(void *release)
{
	while (sem_wait(release))
		continue;
}

/* The stream waits for this thread, as NCCL's kernel does for the plugin. A failure is a hang. */
static void waits_for_no_stream(void)
{
	static sem_t release;
	void *memory = allocate();
	cudaStream_t stream = new_stream();

	sem_init(&release, 0, 0);
	REQUIRE(!cudaLaunchHostFunc(stream, await_release, &release));
	scratch_beside(memory);
	REQUIRE(cudaStreamQuery(stream) == cudaErrorNotReady);
	sem_post(&release);
	REQUIRE(!cudaStreamSynchronize(stream));
}

/* After the reset, the job's second allocation is likely to have the old scratch's address. */
static void is_kept_until_a_reset(void)
{
	void *memory = allocate();
	void *old = scratch_beside(memory);

	REQUIRE(scratch_beside(memory) == old);
	REQUIRE(!cudaDeviceReset());

	void *first = allocate(), *second = allocate();
	void *fresh = scratch_beside(first);

	REQUIRE(fresh != first && fresh != second);
}

int main(int count, char **arguments)
{
	const char *name = count == 2 ? arguments[1] : "";
	const char *obstacle = gpu_assess().no_direct;

	if (obstacle)
		errx(NO_GPU, "%s", obstacle);
	if (strcmp(name, "capture") == 0)
		leaves_a_capture_whole();
	else if (strcmp(name, "busy") == 0)
		waits_for_no_stream();
	else if (strcmp(name, "reset") == 0)
		is_kept_until_a_reset();
	else
		errx(2, "usage: scratch capture|busy|reset");
	return 0;
}
