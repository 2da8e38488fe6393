#include "tests/sim/ledger.h"

#include <assert.h>
#include <stdlib.h>

#include "tests/sim/report.h"
#include "tests/sim/serial.h"
#include "tests/sim/world.h"
#include "tests/support/pattern.h"

enum { BUFFERS_MAX = 16384, GAP = 8 };

/* The provider's accesses are checked one by one. Poison need only cover an eager message. */
enum { POISONED_BYTES = 4 * KIB + 64 };

_Alignas(64) char ledger_arena[ARENA_BYTES];
static size_t arena_used;
static struct buffer buffers[BUFFERS_MAX];
static size_t buffer_count;

static const char *const state_names[] = {"not yet posted", "posted", "completed", "deregistered"};

void ledger_begin(void)
{
	arena_used = buffer_count = 0;
}

struct buffer *ledger_add(struct buffer wanted)
{
	SERIALIZE();
	struct buffer *buffer = &buffers[buffer_count++];

	*buffer = wanted;
	buffer->bytes = ledger_arena + arena_used;
	arena_used += buffer->capacity + GAP;
	assert(buffer_count < BUFFERS_MAX && arena_used <= ARENA_BYTES);
	return buffer;
}

/* The arena still holds the payloads of earlier runs, which must not pass for this one's. */
static uint64_t pattern_of(const struct buffer *buffer)
{
	return (uint32_t)scramble(world.seed) + (uint64_t)buffer->message;
}

static size_t poisoned_bytes(const struct buffer *buffer)
{
	return MIN(buffer->capacity + GAP, POISONED_BYTES);
}

void buffer_lend(struct buffer *buffer)
{
	SERIALIZE();
	if (buffer->state == BUFFER_LENT)
		return;
	buffer->state = BUFFER_LENT;
	if (buffer->receives)
		poison_fill(buffer->bytes, poisoned_bytes(buffer));
	else
		pattern_fill(buffer->bytes, buffer->size, pattern_of(buffer));
}

void buffer_verify_bounds(const struct buffer *buffer, size_t size)
{
	require(poison_intact(buffer->bytes + size, MAX(poisoned_bytes(buffer), size) - size),
		INVARIANT_DELIVERY, "message %u was written past its %zu bytes", buffer->message,
		size);
}

void buffer_verify(const struct buffer *buffer)
{
	SERIALIZE();
	size_t good = pattern_matching(buffer->bytes, buffer->size, pattern_of(buffer));

	require(good == buffer->size, INVARIANT_DELIVERY, "message %u is wrong at byte %zu of %zu",
		buffer->message, good, buffer->size);
	buffer_verify_bounds(buffer, buffer->size);
	report->tallies[TALLY_RECEIVES]++;
}

void buffer_take_back(struct buffer *buffer, enum buffer_state why)
{
	SERIALIZE();
	if (buffer->state != BUFFER_LENT)
		return;
	buffer->state = why;
	poison_fill(buffer->bytes, poisoned_bytes(buffer));
}

static int compare_with_buffer(const void *at, const void *entry)
{
	const struct buffer *buffer = entry;

	if ((uintptr_t)at < (uintptr_t)buffer->bytes)
		return -1;
	return (uintptr_t)at - (uintptr_t)buffer->bytes >= buffer->capacity + GAP;
}

struct buffer *ledger_find(const void *at)
{
	return bsearch(at, buffers, buffer_count, sizeof(*buffers), compare_with_buffer);
}

static void check_access(const struct buffer *buffer, const char *at, size_t size, bool writes)
{
	size_t offset = (size_t)(at - buffer->bytes);

	require(buffer->state == BUFFER_LENT, writes ? INVARIANT_LATE_WRITE : INVARIANT_LATE_READ,
		"%zu bytes at %zu of message %u, whose buffer is %s", size, offset, buffer->message,
		state_names[buffer->state]);
	require(buffer->receives == writes && offset + size <= buffer->size, INVARIANT_DELIVERY,
		"%zu bytes at %zu are no part of message %u", size, offset, buffer->message);
}

void ledger_check_read(const void *at, size_t size)
{
	const struct buffer *buffer = ledger_find(at);

	if (buffer)
		check_access(buffer, at, size, false);
}

void ledger_check_write(const void *at, size_t size)
{
	const struct buffer *buffer = ledger_find(at);

	require(buffer, INVARIANT_DELIVERY, "a write to memory that is no caller's");
	check_access(buffer, at, size, true);
}

void ledger_audit(void)
{
	for (const struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++)
		require(buffer->state == BUFFER_FRESH ||
				poison_intact(buffer->bytes, poisoned_bytes(buffer)),
			INVARIANT_LATE_WRITE, "the buffer of message %u changed after it was %s",
			buffer->message, state_names[buffer->state]);
}
