#include "plugin/runtime/process.h"

#include "plugin/health/link.h"
#include "plugin/health/nic_notes.h"
#include "plugin/runtime/background.h"
#include "plugin/runtime/profiling.h"
#include "plugin/runtime/registry.h"
#include "plugin/runtime/timer.h"
#include "plugin/telemetry/observe.h"
#include "plugin/telemetry/slots.h"
#include "plugin/telemetry/state.h"
#include "plugin/telemetry/trace_gate.h"
#include "plugin/topology/merge.h"
#include "plugin/topology/reach.h"
#include "plugin/transport/shortage.h"
#include "plugin/util/lock.h"
#include "plugin/util/settings.h"
#include "plugin/util/signals.h"
#include "version.h"

/* How long a fork or an exit waits for an init or a finalize in another thread. */
#define LIFE_PATIENCE (5 * NS_PER_S)

/*
 * Held through each init and finalize, and while a worker opens; taken before all other locks.
 * Its holder takes no signals: a handler may call exit or fork, and libraries may start threads.
 */
static struct lock life_lock = LOCK_INITIALIZER;
static _Thread_local sigset_t mask_outside;
static _Thread_local bool inside, inside_for_fork, holds_registry;

/* Replaced only while there is no communicator. */
static struct catalog catalog;
static struct merges merges = {.catalog = &catalog};
static unsigned open_comms;	 /* from init to finalize; their workers may stay for longer */
static bool configured_for_good; /* before v11 there is no finalize to say when that is safe */
static bool exiting;

static pthread_once_t hooks_once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_comm;

static void life_enter(void)
{
	mask_outside = signals_hold();
	lock_take(&life_lock);
	inside = true;
}

/* Fails too for a thread that is inside already: LTTng forks as it is loaded. */
static bool life_try_enter(void)
{
	if (inside)
		return false;
	mask_outside = signals_hold();
	inside = lock_take_within(&life_lock, LIFE_PATIENCE);
	if (!inside)
		signals_resume(&mask_outside);
	return inside;
}

static void life_leave(void)
{
	inside = false;
	lock_release(&life_lock);
	signals_resume(&mask_outside);
}

/*
 * While a worker opens or closes, libfabric holds locks that the child's own
 * init or exit would need.
 */
static void before_fork(void)
{
	inside_for_fork = life_try_enter();
	holds_registry = inside_for_fork && lock_take_within(&registry.lock, LIFE_PATIENCE);
	reach_before_fork();
	transports_before_fork();
	trace_gate_before_fork();
}

static void after_fork_in_parent(void)
{
	trace_gate_after_fork(false);
	transports_after_fork(false);
	reach_after_fork(false);
	if (holds_registry)
		lock_release(&registry.lock);
	if (inside_for_fork)
		life_leave();
}

/* The child keeps its parent's memory, but none of it is the child's to use or to close. */
static void after_fork_in_child(void)
{
	trace_gate_after_fork(true);
	configured_for_good = false;
	open_comms = 0;
	pthread_setspecific(thread_comm, NULL);
	timer_disown();
	links_unwatch();
	nic_notes_disown();
	registry_disown();
	transports_after_fork(true);
	reach_after_fork(true);
	observe_disown();
	if (inside_for_fork)
		life_leave();
	lock_init(&life_lock);
}

static void on_thread_exit(void *comm)
{
	life_enter();
	background_adopt(comm);
	life_leave();
}

static void install_hooks(void)
{
	signals_give_back();
	pthread_key_create(&thread_comm, on_thread_exit);
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void stop_background(void)
{
	timer_stop();
	reach_stop();
	links_unwatch();
}

static void stop_background_if_idle(void)
{
	if (registry_empty() && !collectives_open_count())
		stop_background();
}

/* This runs before libfabric's destructor, and perhaps while NCCL's threads still poll. */
__attribute__((destructor)) static void at_exit(void)
{
	if (!life_try_enter())
		return;
	exiting = true;
	stop_background();
	background_freeze();
	reach_stop(); /* the last polls may have begun another attempt */
	if (state && collectives_open_count())
		background_survey();
	if (state)
		state_mark_exited();
	life_leave();
}

static int64_t tick(void)
{
	state_watch();
	nic_notes_follow();
	return background_tick(&catalog.found);
}

static void log_devices(void)
{
	uint32_t version = catalog.found.libfabric_version;

	log_info("version " RAILSCOPE_VERSION ", libfabric %u.%u, provider %s", version >> 16,
		 version & UINT16_MAX, catalog.provider->name);
	for (unsigned i = 0; i < catalog.device_count; i++)
		device_log(&catalog.devices[i]);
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

	merges.abi = abi;
	merges_restore(&merges);
	state->header.libfabric_version = catalog.found.libfabric_version;
	if (!loaded) {
		/* Without descriptors libfabric finds no NIC, and does not say why. */
		if (shortage_explain(&catalog.error))
			catalog.failure = INIT_RESOURCES;
		observe_init_failure(catalog.failure, catalog.error.s);
		return catalog.failure == INIT_RESOURCES ? NCCL_SYSTEM_ERROR : NCCL_INVALID_USAGE;
	}
	COPY_TEXT(state->header.provider, catalog.provider->name);
	log_devices();
	return NCCL_OK;
}

static struct comm *add_comm(uint64_t id)
{
	struct comm *comm = timer_start(tick) ? registry_add_comm(id) : NULL;

	if (!comm) {
		observe_init_failure(INIT_RESOURCES, "out of memory, or past the limit on threads");
		return NULL;
	}
	if (catalog.provider->kind == PROVIDER_IP)
		background_watch_links();
	timer_wake();
	return comm;
}

enum nccl_result process_init(int abi, nccl_logger logger, uint64_t id, struct comm **comm)
{
	enum nccl_result result = NCCL_OK;

	log_use(logger);
	pthread_once(&hooks_once, install_hooks);
	life_enter();
	if (exiting) {
		result = NCCL_SYSTEM_ERROR;
	} else if (!configured_for_good && registry_empty()) {
		stop_background();
		result = configure(abi);
		if (collectives_open_count())
			timer_start(tick);
	}
	configured_for_good |= !result && !comm;
	if (!result && comm && !(*comm = add_comm(id)))
		result = NCCL_SYSTEM_ERROR;
	open_comms += !result && comm;
	life_leave();
	return result;
}

void process_finalize(struct comm *comm)
{
	life_enter();
	if (comm->frozen) {
		life_leave();
		return;
	}
	background_end_comm(comm);
	if (--open_comms == 0 && !configured_for_good)
		merges_uncount(&merges);
	stop_background_if_idle();
	life_leave();
}

struct comm *process_thread_comm(void)
{
	pthread_once(&hooks_once, install_hooks);

	struct comm *comm = pthread_getspecific(thread_comm);

	if (comm)
		return comm;
	life_enter();
	if (!state || !catalog.provider)
		log_warn("listen or connect was called without a successful init");
	else if (!exiting)
		comm = add_comm(0);
	life_leave();
	pthread_setspecific(thread_comm, comm);
	return comm;
}

struct binding *process_bind(struct comm *comm, const struct device *device)
{
	/* A connect that began before a merge has to go on where it began. */
	if (!comm->bindings[device->index])
		device = merges_whole_of(&merges, device);

	struct binding *binding = comm->bindings[device->index];

	if (binding)
		return binding;
	life_enter();
	if (!comm->frozen)
		binding = registry_bind(comm, device);
	life_leave();
	return binding;
}

/* NCCL may have loaded the plugin for its network, and then chosen another. */
static bool start_observing(void)
{
	if (state)
		return true;
	settings_load();
	return observe_start();
}

struct tracker *profiling_open(const struct profiled_comm *comm)
{
	struct tracker *tracker = NULL;

	pthread_once(&hooks_once, install_hooks);
	life_enter();
	if (!exiting && start_observing()) {
		slots_name_comm(comm->id, comm->name, comm->rank, comm->size);
		tracker = tracker_open(comm);
	}
	if (tracker && timer_start(tick))
		timer_wake();
	life_leave();
	return tracker;
}

void profiling_close(struct tracker *tracker)
{
	life_enter();
	tracker_close(tracker);
	if (state && !exiting && !collectives_open_count()) {
		background_survey();
		stop_background_if_idle();
	}
	life_leave();
}

unsigned process_device_count(void)
{
	return catalog.device_count;
}

int process_merge_devices(const int *devices, int count)
{
	life_enter();

	int index = merges_make(&merges, devices, count);

	life_leave();
	return index;
}

const char *process_nccl_name(const struct device *device)
{
	return merges.nccl_names[device->index];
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
