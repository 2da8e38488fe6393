/* EFA's own part of the interface, with what rdma-core has added since Debian 12's release 44. */
#pragma once

#include <infiniband/efadv.h>
#include <stdbool.h>

enum { CAPS_RDMA_WRITE = 1 << 3, CAPS_UNSOLICITED_WRITE_RECV = 1 << 4 };
enum { QP_UNSOLICITED_WRITE_RECV = 1 << 0 };
enum { ORDER_RETURN_CAPS = 1 << 0, ORDER_ALIGNED_128_BYTES = 1 << 1 };

struct later_qp_init_attr {
	uint64_t comp_mask;
	uint32_t driver_qp_type;
	uint16_t flags;
};

struct later_cq {
	uint64_t comp_mask;
	int (*wc_read_sgid)(struct later_cq *cq, union ibv_gid *sgid);
	bool (*wc_is_unsolicited)(struct later_cq *cq);
};

/* The device's completion statuses, which are also libfabric's vendor codes. */
enum efa_status {
	EFA_OK = 0,
	EFA_INVALID_LKEY = 5,
	EFA_MESSAGE_TOO_LONG = 6,
	EFA_BAD_REMOTE_ADDRESS = 7,
	EFA_BAD_DEST_QPN = 9,
	EFA_RECEIVER_NOT_READY = 10,
	EFA_RECEIVE_TOO_SHORT = 11,
	EFA_UNRESPONSIVE_REMOTE = 13,
	EFA_UNKNOWN_PEER = 14,
	EFA_UNREACHABLE_REMOTE = 15,
};
