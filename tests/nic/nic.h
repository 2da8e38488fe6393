/*
 * One stand-in NIC, as every process sees it: a file that holds what real hardware keeps on the
 * card. It is named after the NIC's link-local GID, in the directory $STANDIN_FABRIC.
 *
 * Locking. `process_lock` covers all that is private to a process. A NIC's own lock covers its
 * file, and is a POSIX record lock, so that a killed process lets go of it and a test can hold it.
 * It is taken under `process_lock`, and never together with another NIC's.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

enum {
	QPS_MAX = 256,
	CQS_MAX = 512,
	MRS_MAX = 1 << 16,
	AHS_MAX = 4096,
	SQ_DEPTH_MAX = 4096,
	RQ_DEPTH_MAX = 8192,
	CQ_DEPTH_MAX = 16384,
};

/* What lies between a NIC and GPU memory. The first two give no error. */
enum gpu_fault {
	GPU_DROPS_WRITES = 1,
	GPU_DROPS_READS,
	GPU_REFUSES_REGISTRATION,
	GPU_ABORTS_WRITES, /* on InfiniBand and RoCE */
};

/* A test sets these at any time. tests/production/nic.py lists the same names in the same order. */
struct nic_controls {
	_Atomic uint64_t mute;		 /* loses all that it sends, acknowledgements too */
	_Atomic uint64_t deaf;		 /* loses all that it receives */
	_Atomic uint64_t reorders;	 /* holds each work request back for a random time */
	_Atomic uint64_t repeats;	 /* places each write's payload twice before it completes */
	_Atomic uint64_t mbit;		 /* limits the rate of its writes; 0 does not */
	_Atomic uint64_t timeout_ms;	 /* how long it retransmits before it reports a failure */
	_Atomic uint64_t qp_limit;	 /* for all processes together */
	_Atomic uint64_t reports_order;	 /* promises to write each aligned 128 bytes in order */
	_Atomic uint64_t old_firmware;	 /* a write with immediate data always takes a receive */
	_Atomic uint64_t limits_memlock; /* applies RLIMIT_MEMLOCK, even to root */
	_Atomic uint64_t datagram_loss;	 /* in percent of those that it sends */
	_Atomic uint64_t plane;	    /* it exchanges packets only with NICs that have the same */
	_Atomic uint64_t gpu_fault; /* enum gpu_fault */
};

/* They follow the controls, and a test reads them. */
struct nic_counters {
	_Atomic uint64_t sent_bytes;
	_Atomic uint64_t gpu_bytes; /* written into GPU memory through this NIC */
	_Atomic uint64_t read_bytes;
	_Atomic uint64_t dmabufs; /* registered so far */
	_Atomic uint64_t qps;
	_Atomic uint64_t pinned_bytes;
	_Atomic uint64_t pinned_peak;
	_Atomic uint64_t failed; /* work requests that it completed with an error */
	_Atomic uint64_t overtaken;
	_Atomic uint64_t repeated;
	_Atomic uint64_t writable_bytes; /* registered now with remote write access */
	_Atomic uint64_t readable_bytes; /* and with remote read access */
	_Atomic uint64_t registrations;	 /* that it holds now */
	_Atomic uint64_t work_requests;	 /* posted to send queues */
	_Atomic uint64_t doorbells;	 /* calls that post to any queue */
	_Atomic uint64_t completions;	 /* that have been polled */

	/* The rest are of InfiniBand and RoCE alone. */
	_Atomic uint64_t written_bytes;	 /* into any memory through this NIC */
	_Atomic uint64_t writes_refused; /* tries that found no queue pair to take them */
	_Atomic uint64_t not_ready;	 /* tries that found no receive */
	_Atomic uint64_t datagrams_lost;
	_Atomic uint64_t qps_made;
	_Atomic uint64_t writing_qps;		     /* so far */
	_Atomic uint64_t plain_writes, empty_writes; /* with no immediate data, and with no bytes */
	/* Of its last write, of the last one to it, and of its last datagram. */
	_Atomic uint64_t service_level, traffic_class, gid_index, pkey_index, path_mtu;
	_Atomic uint64_t timeout, retry_count;
	_Atomic uint64_t relaxed_ordering;
	_Atomic uint64_t datagram_service_level, datagram_traffic_class;
};

enum { PKEYS = 4, GIDS = 16 };

struct gid_entry {
	union ibv_gid gid;
	uint64_t roce_version; /* 0 on InfiniBand */
};

/* An InfiniBand or RoCE port. It follows the counters, and a test keeps it in step with sysfs. */
struct port {
	_Atomic uint64_t roce, active, lid;
	_Atomic uint64_t mtu; /* enum ibv_mtu */
	_Atomic uint64_t pkeys[PKEYS];
	struct gid_entry gids[GIDS];
};

/* Each table's entries begin with this. An entry is free if its pid is 0, or has ended. */
struct owner {
	pid_t pid;
	uint32_t pd;
};

struct receive {
	uint64_t wr_id;
	struct ibv_sge sge;
};

struct shared_qp {
	struct owner owner;
	enum ibv_qp_state state;
	uint32_t qkey;
	uint32_t recv_cq;
	bool unsolicited; /* a write with immediate data takes no receive */
	uint32_t depth, posted, consumed;
	struct receive receives[RQ_DEPTH_MAX];
};

struct completion {
	uint64_t wr_id;
	enum ibv_wc_opcode opcode;
	uint32_t vendor_err; /* 0 for success */
	uint32_t byte_len;
	uint32_t imm_data;
	uint32_t qp_num, src_qp;
	uint16_t slid; /* the receiver's address handle for the sender, or AH_UNKNOWN */
	bool with_imm, unsolicited;
	union ibv_gid sgid;
};

enum { AH_UNKNOWN = 0xffff };

/* Its owner reads it without the NIC's lock. */
struct shared_cq {
	struct owner owner;
	uint32_t depth;
	_Atomic uint64_t written, read;
	struct completion entries[CQ_DEPTH_MAX];
};

struct shared_mr {
	struct owner owner;
	uint32_t key; /* its index, and above that a count of the entry's uses */
	unsigned access;
	uint64_t iova, length;
	uint64_t address; /* in its owner, or in the GPU's file */
	int gpu_file;	  /* the owner's descriptor; -1 for host memory */
};

struct shared_ah {
	struct owner owner;
	union ibv_gid gid;
	uint32_t references;
};

struct nic_file {
	struct nic_controls controls;
	struct nic_counters counters;
	struct port port;
	uint32_t pds_made;
	uint32_t ahs_used; /* no entry from here on has ever been taken */
	struct shared_ah ahs[AHS_MAX];
	struct shared_mr mrs[MRS_MAX];
	struct shared_qp qps[QPS_MAX];
	struct shared_cq cqs[CQS_MAX];
};

/* This process's attachment to a NIC, its host's or another's. */
struct nic {
	union ibv_gid gid;
	struct nic_file *file;
	int fd;
	int64_t busy_until_ns;	 /* with writes, under a limit on their rate */
	struct qp *qps[QPS_MAX]; /* those of this process, on EFA */
	struct pair **pairs;	 /* and on InfiniBand and RoCE */
	bool resolved;		 /* this host knows its Ethernet address */
	struct nic *next;
};

static inline bool wire_carries(const struct nic *from, const struct nic *to)
{
	const struct nic_controls *sender = &from->file->controls, *receiver = &to->file->controls;

	return !sender->mute && !receiver->deaf && sender->plane == receiver->plane;
}

void process_lock(void);
void process_unlock(void);
/* Both locks. */
void nic_enter(const struct nic *nic);
void nic_leave(const struct nic *nic);
/* `path` holds PATH_MAX bytes. */
void nic_path(const union ibv_gid *gid, char *path);
/* Zeroed. It never fails. */
void *allocate(size_t size);

/* The rest need the process's lock. */

/* NULL if the fabric has no such NIC. */
struct nic *nic_attach(const union ibv_gid *gid);
/* Each returns the first of a list. */
struct nic *nics_attached(void);
struct nic *nics_attach_all(void);
void nic_lock(const struct nic *nic);
void nic_unlock(const struct nic *nic);

bool owner_lives(const struct owner *owner);
/* Frees the entry, unless this is the child of a fork. Returns whether it did. */
bool owner_release(struct owner *owner);
/*
 * Takes a free entry among the first `count` of a table, with the NIC locked. The lowest comes
 * first, so that numbers are reused as soon as any device would. Returns its index, or -1.
 */
int table_claim(void *table, size_t entry_size, size_t count, uint32_t pd);

/* For what would hang or corrupt a real device, or lies beyond this model. */
__attribute__((noreturn, format(printf, 1, 2))) void fatal(const char *format, ...);
