/*
 * The 32 bits of immediate data that go with each stripe, which are all that its receiver learns:
 *
 *   31         14   13    12   10 9        0
 *   |receive id | whole | shift |  index   |
 *
 * The receive id names the receive buffer. Stripe `index` begins at index * stripe_unit(shift).
 * With `whole`, the message is as large as its buffer; without, a SIZE message tells.
 */
#pragma once

#include "plugin/util/numbers.h"

enum { RECV_IDS_MAX = 1 << 18, STRIPES_MAX = 1 << 10, STRIPE_UNIT_LEAST = 32 * KIB };

struct stripe_id {
	uint32_t recv_id;
	bool whole;
	uint8_t shift;
	uint16_t index;
};

static inline uint32_t stripe_id_pack(struct stripe_id id)
{
	return id.recv_id << 14 | (uint32_t)id.whole << 13 | (uint32_t)id.shift << 10 | id.index;
}

static inline struct stripe_id stripe_id_unpack(uint32_t immediate)
{
	return (struct stripe_id){immediate >> 14, immediate >> 13 & 1,
				  (uint8_t)(immediate >> 10 & 7),
				  (uint16_t)(immediate % STRIPES_MAX)};
}

static inline uint32_t stripe_unit(uint8_t shift)
{
	return (uint32_t)STRIPE_UNIT_LEAST << shift;
}

static inline uint32_t stripe_count(uint32_t size, uint8_t shift)
{
	return (size + stripe_unit(shift) - 1) / stripe_unit(shift);
}

static inline uint32_t stripe_length(uint32_t size, uint8_t shift, uint32_t index)
{
	return MIN(stripe_unit(shift), size - index * stripe_unit(shift));
}
