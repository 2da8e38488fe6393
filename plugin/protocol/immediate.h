/*
 * The 32 bits of immediate data that go with each stripe, which are all that its receiver learns.
 * The receive id names the receive buffer. A message of one stripe tells its own size, in units of
 * 1 byte or, with `coarse`, of 16:
 *
 *    31    30     29        17   16    15              0
 *   | 1 | prompt | receive id | coarse |   units - 1   |
 *
 * With `prompt`, the sender had it ready, so its receiver has waited for the wire.
 *
 * Any other stripe, and one whose id or size does not fit there, tells its place:
 *
 *    31  30        13   12    11    9 8       0
 *   | 0 | receive id | whole | shift |  index  |
 *
 * Stripe `index` begins at index * stripe_unit(shift). With `whole`, the message is as large as its
 * buffer; without, a SIZE message tells.
 */
#pragma once

#include "plugin/util/numbers.h"

enum { RECV_IDS_MAX = 1 << 18, STRIPES_MAX = 1 << 9, STRIPE_UNIT_LEAST_BITS = 15 };
enum { SIZED_IDS_MAX = 1 << 13, SIZED_UNITS_MAX = 1 << 16, COARSE_UNIT = 16 };

struct stripe_id {
	uint32_t recv_id;
	bool whole;
	uint8_t shift;
	uint16_t index;
};

static inline uint32_t stripe_id_pack(struct stripe_id id)
{
	return id.recv_id << 13 | (uint32_t)id.whole << 12 | (uint32_t)id.shift << 9 | id.index;
}

static inline struct stripe_id stripe_id_unpack(uint32_t immediate)
{
	return (struct stripe_id){immediate >> 13, immediate >> 12 & 1,
				  (uint8_t)(immediate >> 9 & 7),
				  (uint16_t)(immediate % STRIPES_MAX)};
}

/* Returns 0 if they do not fit. */
static inline uint32_t sized_pack(uint32_t recv_id, uint32_t size, bool prompt)
{
	bool coarse = size > SIZED_UNITS_MAX;
	uint32_t units = coarse ? size / COARSE_UNIT : size;

	if (recv_id >= SIZED_IDS_MAX || units - 1 >= SIZED_UNITS_MAX ||
	    (coarse && size % COARSE_UNIT))
		return 0;
	return 1U << 31 | (uint32_t)prompt << 30 | recv_id << 17 | (uint32_t)coarse << 16 |
	       (units - 1);
}

static inline bool is_sized(uint32_t immediate)
{
	return immediate >> 31;
}

static inline bool sized_is_prompt(uint32_t immediate)
{
	return immediate >> 30 & 1;
}

static inline uint32_t sized_recv_id(uint32_t immediate)
{
	return (immediate >> 17) % SIZED_IDS_MAX;
}

static inline uint32_t sized_bytes(uint32_t immediate)
{
	return (immediate % SIZED_UNITS_MAX + 1) * (immediate >> 16 & 1 ? COARSE_UNIT : 1);
}

static inline uint32_t stripe_unit(uint8_t shift)
{
	return 1U << (STRIPE_UNIT_LEAST_BITS + shift);
}

static inline uint32_t stripe_count(uint32_t size, uint8_t shift)
{
	return (size + stripe_unit(shift) - 1) >> (STRIPE_UNIT_LEAST_BITS + shift);
}

static inline uint32_t stripe_length(uint32_t size, uint8_t shift, uint32_t index)
{
	return MIN(stripe_unit(shift), size - index * stripe_unit(shift));
}
