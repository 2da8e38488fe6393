#include "plugin/nics/watcher.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"
#include "plugin/util/signals.h"

/*
 * A reading is some dozen commands to the firmware, which a flood of
 * failovers must not multiply.
 */
#define REFRESH_SPACING (500 * NS_PER_MS)
/* A reading takes milliseconds. After these, others go round it, and the NIC is blamed for it. */
#define SLOW_AFTER    NS_PER_S
#define STALLED_AFTER (5 * NS_PER_S)

enum { READERS_MAX = 4 };

struct watched {
	char rail[NIC_DEVICE_BYTES]; /* these two are as it was asked for */
	unsigned port;
	struct nic_name name; /* as the first reading settled it */
	unsigned users;
	bool being_read;
	int64_t began_at; /* the latest reading, or the watch */
	int64_t due_at;
	uint64_t readings;
	struct nic_tally tally;
};

/* Nobody holds the mutex while reading a NIC. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct watched nics[NIC_WATCHES_MAX];
static unsigned nic_count, readers;
static const char *sysfs_root = SYSFS_DEFAULT;
static int64_t read_interval = NIC_INTERVAL_DEFAULT;

static int64_t now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* The one whose turn comes first, or NULL. */
static struct watched *next_nic(void)
{
	struct watched *next = NULL;

	for (struct watched *nic = nics; nic < nics + nic_count; nic++) {
		if (nic->users && !nic->being_read && (!next || nic->due_at < next->due_at))
			next = nic;
	}
	return next;
}

static unsigned readers_busy_since(int64_t time)
{
	unsigned count = 0;

	for (unsigned i = 0; i < nic_count; i++)
		count += nics[i].being_read && nics[i].began_at <= time;
	return count;
}

static void read_unlocked(struct watched *nic)
{
	struct nic_name name = nic->name;
	struct nic_reading reading;

	nic->being_read = true;
	nic->began_at = now();
	nic->due_at = nic->began_at + read_interval;
	pthread_mutex_unlock(&mutex);
	nic_read(sysfs_root, &name, &reading);
	pthread_mutex_lock(&mutex);
	nic->name = name;
	nic_tally_add(&nic->tally, &reading, now());
	nic->being_read = false;
	nic->readings++;
}

/* A reader leaves when it has nothing to read, or when another one is free too. */
static void *run_reader(void *unused)
{
	pthread_setname_np(pthread_self(), "railscope-nics");
	pthread_mutex_lock(&mutex);
	for (struct watched *nic; (nic = next_nic()) && readers == readers_busy_since(NEVER) + 1;) {
		struct timespec due = {nic->due_at / NS_PER_S, nic->due_at % NS_PER_S};

		if (nic->due_at <= now())
			read_unlocked(nic);
		else
			pthread_cond_clockwait(&changed, &mutex, CLOCK_MONOTONIC, &due);
	}
	readers--;
	pthread_mutex_unlock(&mutex);
	return unused;
}

/* If no thread can be had, the next call tries again. */
static void ensure_reader(void)
{
	pthread_t thread;

	if (!next_nic() || readers == READERS_MAX ||
	    readers > readers_busy_since(now() - SLOW_AFTER))
		return;

	sigset_t mask = signals_hold();

	if (!pthread_create(&thread, NULL, run_reader, NULL)) {
		pthread_detach(thread);
		readers++;
	}
	signals_resume(&mask);
}

/* Nothing is kept, so it does not matter what the parent's threads were in the middle of. */
static void start_over_in_child(void)
{
	pthread_mutex_init(&mutex, NULL);
	pthread_cond_init(&changed, NULL);
	nic_count = readers = 0;
}

/* Later, it could wait for a fork that is itself waiting for a lock of the caller's. */
__attribute__((constructor)) static void install_fork_handler(void)
{
	pthread_atfork(NULL, NULL, start_over_in_child);
}

void nic_watcher_configure(const char *sysfs, int64_t interval)
{
	sysfs_root = sysfs;
	read_interval = interval;
}

int nic_watcher_tend(void)
{
	pthread_mutex_lock(&mutex);
	ensure_reader();

	int count = (int)nic_count;

	pthread_mutex_unlock(&mutex);
	return count;
}

/* One that nobody watches keeps its history for as long as there is room. */
static struct watched *find_or_add(const char *rail, unsigned port)
{
	struct watched *vacant = NULL;

	for (struct watched *nic = nics; nic < nics + nic_count; nic++) {
		if (nic->port == port && !strncmp(nic->rail, rail, sizeof(nic->rail) - 1))
			return nic;
		if (!nic->users && !nic->being_read)
			vacant = nic;
	}
	if (nic_count < NIC_WATCHES_MAX)
		vacant = &nics[nic_count++];
	if (!vacant)
		return NULL;
	*vacant = (struct watched){.port = port, .name = nic_name_of_rail(rail), .began_at = now()};
	vacant->name.port = port ?: vacant->name.port;
	snprintf(vacant->rail, sizeof(vacant->rail), "%s", rail);
	return vacant;
}

static void hasten(struct watched *nic)
{
	bool has_begun = nic->readings || nic->being_read;

	nic->due_at = MIN(nic->due_at, has_begun ? nic->began_at + REFRESH_SPACING : 0);
	pthread_cond_broadcast(&changed);
	ensure_reader();
}

int nic_watch(const char *rail, unsigned port)
{
	pthread_mutex_lock(&mutex);

	struct watched *nic = find_or_add(rail, port);

	if (nic && !nic->users++)
		hasten(nic);
	pthread_mutex_unlock(&mutex);
	return nic ? (int)(nic - nics) : NIC_UNWATCHED;
}

static bool is_watched(int watch)
{
	return (unsigned)watch < nic_count && nics[watch].users;
}

void nic_unwatch(int watch)
{
	pthread_mutex_lock(&mutex);
	if (is_watched(watch) && !--nics[watch].users)
		pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&mutex);
}

uint64_t nic_watch_refresh(int watch)
{
	uint64_t readings = 0;

	pthread_mutex_lock(&mutex);
	if (is_watched(watch)) {
		/* One that is under way may have passed the counters that matter. */
		readings = nics[watch].readings + nics[watch].being_read + 1;
		hasten(&nics[watch]);
	}
	pthread_mutex_unlock(&mutex);
	return readings;
}

static struct nic_status status_of(const struct watched *nic)
{
	struct nic_status status = {
		.readings = nic->readings,
		.age = now() - (nic->tally.totals.read_at ?: nic->began_at),
		.totals = nic->tally.totals,
		.recent = nic_tally_recent(&nic->tally),
	};

	memcpy(status.rail, nic->rail, sizeof(status.rail));
	status.recent.stalled = nic->being_read && now() - nic->began_at > STALLED_AFTER;
	return status;
}

struct nic_status nic_watch_status(int watch)
{
	pthread_mutex_lock(&mutex);

	struct nic_status status =
		is_watched(watch) ? status_of(&nics[watch]) : (struct nic_status){0};

	pthread_mutex_unlock(&mutex);
	return status;
}
