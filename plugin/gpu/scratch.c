#include "plugin/gpu/scratch.h"

#include <pthread.h>
#include <unistd.h>

enum { GPUS_MAX = 64 };

/* Never held through a CUDA call. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct scratch {
	bool claimed; /* by a thread that checks or replaces it, and so may read the rest */
	bool ready;
	struct gpu_sample sample;
	uint64_t allocation;
} scratches[GPUS_MAX];

static bool claim(struct scratch *scratch)
{
	pthread_mutex_lock(&lock);

	bool taken = scratch->claimed;

	scratch->claimed = true;
	pthread_mutex_unlock(&lock);
	return !taken;
}

static void publish(struct scratch *scratch, struct scratch contents)
{
	pthread_mutex_lock(&lock);
	*scratch = contents;
	pthread_mutex_unlock(&lock);
}

static void close_dmabuf(const struct scratch *scratch)
{
	if (scratch->ready && scratch->sample.dmabuf >= 0)
		close(scratch->sample.dmabuf);
}

/* cudaDeviceReset frees it without a word, and its address may then be given to the job. */
static bool is_still_ours(const struct scratch *scratch)
{
	return scratch->ready && gpu_allocation_id(scratch->sample.base) == scratch->allocation;
}

/* An allocation on another GPU than the thread's could make a context there. */
void scratch_prepare(const void *memory)
{
	int gpu = gpu_current();

	if (gpu < 0 || gpu >= GPUS_MAX || gpu_of(memory) != gpu || !claim(&scratches[gpu]))
		return;

	struct scratch scratch = scratches[gpu];

	if (!is_still_ours(&scratch)) {
		publish(&scratches[gpu], (struct scratch){.claimed = true});
		close_dmabuf(&scratch);
		scratch.ready = gpu_sample_take(&scratch.sample);
		scratch.allocation = scratch.ready ? gpu_allocation_id(scratch.sample.base) : 0;
	}
	scratch.claimed = false;
	publish(&scratches[gpu], scratch);
}

bool scratch_find(int gpu, struct gpu_sample *sample)
{
	if (gpu >= GPUS_MAX)
		return false;
	pthread_mutex_lock(&lock);

	bool ready = scratches[gpu].ready;

	*sample = scratches[gpu].sample;
	pthread_mutex_unlock(&lock);
	return ready;
}

void scratch_disown(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	for (struct scratch *scratch = scratches; scratch < scratches + GPUS_MAX; scratch++) {
		close_dmabuf(scratch);
		*scratch = (struct scratch){0};
	}
}
