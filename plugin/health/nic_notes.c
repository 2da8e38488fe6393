#include "plugin/health/nic_notes.h"

#include <string.h>

#include "plugin/nics/watcher.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/clock.h"
#include "plugin/util/lock.h"
#include "plugin/util/log.h"

#define FOLLOW_INTERVAL (STATE_HEARTBEAT_MS * NS_PER_MS)

/* Workers and the timer write notes. No other lock is taken under this one. */
static struct lock lock = LOCK_INITIALIZER;
static uint64_t note_count;

/* The timer's own. */
static int64_t follow_at;
static struct noted {
	uint64_t readings;
	bool stalled;
} noted[NIC_WATCHES_MAX];

/* Peers may be many, so their notes make room first, and never displace this host's. */
static struct nic_note *place_for(const struct nic_note *note)
{
	struct nic_note *oldest_told = NULL, *oldest = state->nic_notes;

	for (struct nic_note *at = state->nic_notes; at < state->nic_notes + NIC_NOTES; at++) {
		if (!state_reserve(at, sizeof(*at)))
			return NULL;
		if (!at->number || (at->occasion == note->occasion &&
				    !memcmp(at->host, note->host, sizeof(at->host)) &&
				    !memcmp(at->rail, note->rail, sizeof(at->rail))))
			return at;
		if (at->number < oldest->number)
			oldest = at;
		if (at->occasion == NIC_NOTE_TOLD &&
		    (!oldest_told || at->number < oldest_told->number))
			oldest_told = at;
	}
	return oldest_told || note->occasion == NIC_NOTE_TOLD ? oldest_told : oldest;
}

/* A reader goes from the first number to the last, so they are written the other way round. */
static void store(struct nic_note *place, struct nic_note *note)
{
	note->number = place->number;
	note->number_again = ++note_count;
	__atomic_store_n(&place->number_again, note_count, __ATOMIC_RELAXED);
	__sync_synchronize();
	*place = *note;
	__atomic_store_n(&place->number, note_count, __ATOMIC_RELEASE);
}

void nic_notes_write(const char *host, const char *rail, enum nic_occasion occasion,
		     const struct nic_change *change)
{
	struct nic_note note = {.time = clock_wall(), .occasion = occasion, .change = *change};

	COPY_TEXT(note.host, host ?: state->header.self.host);
	/* Without the "#n" of a NIC that is listed again. */
	copy_printable(note.rail, sizeof(note.rail), rail, strcspn(rail, "#"));
	lock_take(&lock);

	struct nic_note *place = place_for(&note);

	if (place)
		store(place, &note);
	lock_release(&lock);
}

void nic_notes_follow(void)
{
	if (clock_coarse() < follow_at)
		return;
	follow_at = clock_coarse() + FOLLOW_INTERVAL;

	int watches = nic_watcher_tend();

	for (int watch = 0; watch < watches; watch++) {
		struct nic_status status = nic_watch_status(watch);
		struct noted latest = {status.readings, status.recent.stalled};

		if (!*status.rail || (latest.readings == noted[watch].readings &&
				      latest.stalled == noted[watch].stalled))
			continue;
		noted[watch] = latest;
		nic_notes_write(NULL, status.rail, NIC_NOTE_RECENT, &status.recent);
	}
}

void nic_notes_disown(void)
{
	lock_init(&lock);
	memset(noted, 0, sizeof(noted));
}
