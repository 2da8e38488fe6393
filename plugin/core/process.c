#include "plugin/core/process.h"

#include "plugin/base/settings.h"
#include "plugin/core/roster.h"
#include "plugin/core/timer.h"
#include "plugin/observe/observe.h"
#include "plugin/observe/slots.h"
#include "plugin/observe/state.h"
#include "plugin/rail/merge.h"
#include "version.h"

/* Held through each init and finalize, which start and stop the timer; taken before all others. */
static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER;

/* Replaced only while there is no communicator. */
static struct catalog catalog;
static struct merges merges = {.catalog = &catalog};
static unsigned open_comms;	 /* from init to finalize; one may stay on the roster for longer */
static bool configured_for_good; /* before v11 there is no finalize to say when that is safe */
static bool exiting;

static pthread_once_t hooks_once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_comm;

/* The child keeps its parent's memory, but none of it is the child's to use or to close. */
static void after_fork_in_child(void)
{
	life_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	configured_for_good = false;
	open_comms = 0;
	pthread_setspecific(thread_comm, NULL);
	timer_disown();
	roster_disown();
	observe_disown();
}

static void on_thread_exit(void *comm)
{
	roster_orphan(comm);
}

static void install_hooks(void)
{
	pthread_key_create(&thread_comm, on_thread_exit);
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* This runs before libfabric's destructor, and perhaps while NCCL's threads still poll. */
__attribute__((destructor)) static void at_exit(void)
{
	pthread_mutex_lock(&life_lock);
	exiting = true;
	timer_stop();
	roster_freeze();
	if (state)
		state->header.exited = clock_wall();
	pthread_mutex_unlock(&life_lock);
}

static void log_devices(void)
{
	uint32_t version = catalog.found.libfabric_version;

	log_info("version " RAILSCOPE_VERSION ", libfabric %u.%u, provider %s", version >> 16,
		 version & UINT16_MAX, catalog.provider->name);
	for (unsigned i = 0; i < catalog.device_count; i++)
		device_log(&catalog.devices[i]);
	if (catalog.provider->caution)
		log_warn("provider %s is a last resort: %s. Install a libfabric with its `tcp` or "
			 "`net` "
			 "provider.",
			 catalog.provider->name, catalog.provider->caution);
}

static enum nccl_result configure(int abi)
{
	catalog_free(&catalog);
	settings_load();
	if (!observe_start()) {
		observe_init_failure(INIT_RESOURCES, "out of memory");
		return NCCL_SYSTEM_ERROR;
	}
	state->header.abi_version = (uint32_t)abi;

	bool loaded = catalog_load(&catalog);

	merges_restore(&merges);
	state->header.libfabric_version = catalog.found.libfabric_version;
	if (!loaded) {
		observe_init_failure(catalog.failure, catalog.error.s);
		return catalog.failure == INIT_RESOURCES ? NCCL_SYSTEM_ERROR : NCCL_INVALID_USAGE;
	}
	COPY_TEXT(state->header.provider, catalog.provider->name);
	log_devices();
	return NCCL_OK;
}

static struct comm *add_comm(uint64_t id)
{
	struct comm *comm = timer_start(roster_tick) ? comm_create(id) : NULL;

	if (!comm) {
		observe_init_failure(INIT_RESOURCES, "out of memory, or past the limit on threads");
		return NULL;
	}
	roster_add(comm);
	timer_wake();
	return comm;
}

enum nccl_result process_init(int abi, nccl_logger logger, uint64_t id, struct comm **comm)
{
	enum nccl_result result = NCCL_OK;

	log_use(logger);
	pthread_once(&hooks_once, install_hooks);
	pthread_mutex_lock(&life_lock);
	if (exiting) {
		result = NCCL_SYSTEM_ERROR;
	} else if (!configured_for_good && roster_empty()) {
		timer_stop();
		result = configure(abi);
	}
	configured_for_good |= !result && !comm;
	if (!result && comm && !(*comm = add_comm(id)))
		result = NCCL_SYSTEM_ERROR;
	open_comms += !result && comm;
	pthread_mutex_unlock(&life_lock);
	return result;
}

void process_finalize(struct comm *comm)
{
	pthread_mutex_lock(&life_lock);
	if (comm->frozen) {
		pthread_mutex_unlock(&life_lock);
		return;
	}
	roster_end(comm);
	if (--open_comms == 0 && !configured_for_good)
		merges_uncount(&merges);
	if (roster_empty())
		timer_stop();
	pthread_mutex_unlock(&life_lock);
}

struct comm *process_thread_comm(void)
{
	pthread_once(&hooks_once, install_hooks);

	struct comm *comm = pthread_getspecific(thread_comm);

	if (comm)
		return comm;
	pthread_mutex_lock(&life_lock);
	if (!state || !catalog.provider)
		log_warn("listen or connect was called without a successful init");
	else if (!exiting)
		comm = add_comm(0);
	pthread_mutex_unlock(&life_lock);
	pthread_setspecific(thread_comm, comm);
	return comm;
}

void process_name_comm(uint64_t id, const char *name, int rank, int size)
{
	pthread_mutex_lock(&life_lock);
	if (state)
		slots_name_comm(id, name, rank, size);
	pthread_mutex_unlock(&life_lock);
}

unsigned process_device_count(void)
{
	return catalog.device_count;
}

int process_merge_devices(const int *devices, int count)
{
	pthread_mutex_lock(&life_lock);

	int index = merges_make(&merges, devices, count);

	pthread_mutex_unlock(&life_lock);
	return index;
}

const struct device *process_device(int index)
{
	const struct device *device = merges_device(&merges, index);

	if (device)
		return device;
	log_warn("there is no device %d: this process has %u, numbered from 0. `railscope info` "
		 "lists them.",
		 index, process_device_count());
	return NULL;
}
