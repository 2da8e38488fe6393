/* What an InfiniBand or RoCE NIC keeps in its file, beyond what every NIC does. */
#pragma once

#include "tests/nic/nic.h"

enum {
	CARD_QPS = 4096,
	CARD_QUEUES = 256, /* of each kind */
	CARD_QUEUE_DEPTH = 32768,
	CARD_CQ_DEPTH = 65536,
	CARD_SGES = 4,
	CARD_INLINE_BYTES = 828,
	CARD_READS = 16,
	FIRST_QP_NUMBER = 0x100,
	PSN_MASK = 0xffffff,
};

/* An address vector, with the source GID that its index stood for when it was made. */
struct route {
	struct ibv_ah_attr attr;
	struct gid_entry source;
};

struct card_qp {
	struct owner owner;
	uint32_t context; /* whose file gets its events */
	uint32_t serial;  /* tells it from others that have had its number */
	enum ibv_qp_type type;
	_Atomic enum ibv_qp_state state;
	uint32_t recv_cq, receives; /* indexes of the card's tables */
	bool shares_receives, established;
	uint16_t pkey_index;
	uint32_t qkey;
	unsigned access;
	struct route route;
	enum ibv_mtu mtu;
	uint32_t peer, expected_psn;
	uint8_t reads; /* that it answers at once */
};

/* A shared receive queue, or a queue pair's own. */
struct card_receives {
	struct owner owner;
	uint32_t depth;
	_Atomic uint64_t posted, consumed;
	struct receive entries[CARD_QUEUE_DEPTH];
};

struct card_completion {
	struct ibv_wc wc;
	uint32_t sends; /* the places that it frees in the send queue; 0 for a receive */
};

struct card_cq {
	struct owner owner;
	uint32_t depth;
	_Atomic uint64_t written, read;
	struct card_completion entries[CARD_CQ_DEPTH];
};

struct card {
	struct nic_file common;
	_Atomic uint32_t serials; /* of contexts and queue pairs */
	struct card_qp qps[CARD_QPS];
	struct card_receives receives[CARD_QUEUES];
	struct card_cq cqs[CARD_QUEUES];
};

static inline struct card *card_of(const struct nic *nic)
{
	return (struct card *)nic->file;
}

/* NULL unless a living process has a queue pair with this number. The NIC is locked. */
struct card_qp *card_find_qp(const struct nic *nic, uint32_t number);

static inline uint32_t card_qp_number(const struct nic *nic, const struct card_qp *qp)
{
	return FIRST_QP_NUMBER + (uint32_t)(qp - card_of(nic)->qps);
}

static inline uint32_t mtu_bytes(uint64_t mtu)
{
	return 128U << mtu;
}

static inline uint32_t power_of_two_from(uint32_t least)
{
	uint32_t power = 1;

	while (power < least)
		power *= 2;
	return power;
}
