/* The inside of the simulated libfabric. Each object begins with the one that its user holds. */
#ifndef RAILSCOPE_SIM_PARTS_H
#define RAILSCOPE_SIM_PARTS_H

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/util/list.h"
#include "tests/sim/heap.h"
#include "tests/sim/provider/provider.h"
#include "tests/sim/report.h"
#include "tests/sim/serial.h"

/* libfabric's signatures have many parameters that mean nothing here. */
#define UNUSED __attribute__((unused))

/* An fi_info with all that it points to. */
struct description {
	struct fi_info info;
	struct fi_tx_attr transmit;
	struct fi_rx_attr receive;
	struct fi_ep_attr endpoint;
	struct fi_domain_attr domain;
	struct fi_fabric_attr fabric;
	union {
		struct sockaddr_in ip;
		char longest[32];
	} source;
	struct adapter *adapter; /* NULL in hints */
	const struct personality *kind;
};

struct domain {
	struct fid_domain fid;
	struct adapter *adapter;
	const struct personality *kind;
	uint64_t mode;
	int mr_mode;
	uint32_t api;
	struct list endpoints;
	struct list regions;
	unsigned queues_and_vectors;
	int64_t counted_since;
	unsigned endpoints_opened; /* since then */
};

struct region {
	struct fid_mr fid;
	struct list link;
	struct domain *domain;
	struct endpoint *endpoint; /* with FI_MR_ENDPOINT */
	char *base;
	size_t size;
	uint64_t access;
	bool enabled;
};

struct queue {
	struct fid_cq fid;
	struct domain *domain;
	struct list completions;
};

/* Where an endpoint is, or was. No port is used twice in a run. */
struct place {
	struct adapter *adapter;
	uint16_t port;
};

struct vector {
	struct fid_av fid;
	struct domain *domain;
	struct place *places;
	size_t count;
};

struct endpoint {
	struct fid_ep fid;
	struct list link;
	struct domain *domain;
	struct queue *queue;
	struct vector *vector;
	struct place place;
	struct list receives;
	struct list unexpected; /* messages that found no receive */
	struct list posts;
	struct list flows;
	struct list callers; /* the flows that lead to it */
	unsigned flows_seen; /* in either list, ever */
	uint64_t epoch_seen; /* for audit_target() */
	unsigned bound_regions;
	bool enabled;
};

/* An operation whose completion is owed. Until then its buffer may be read. */
struct post {
	struct list link;
	struct alarm alarm;
	struct endpoint *endpoint;
	struct adapter *target;
	struct transfer *transfer; /* NULL once that has arrived */
	void *context;
	uint64_t flags;
	const char *bytes;
	size_t size;
	int64_t arrived_at;
};

enum transfer_kind { TRANSFER_MESSAGE, TRANSFER_WRITE, TRANSFER_READ };

/* What is on its way. It can outlast its post and its endpoint. */
struct transfer {
	struct list link;
	struct post *post;
	const char *bytes; /* the poster's, or `copy` once there is no post */
	char *copy;
	size_t size;
	size_t carried;
	size_t reach; /* less than `size` if the rest will never be sent */
	int64_t posted_at;
	int64_t ready_at;

	enum transfer_kind kind;
	uint64_t address;
	uint64_t key;
	uint64_t data;
	char *to; /* looked up as the first byte arrives, and never again */
};

/* info.c */
/* Whether this call is to fail. */
bool call_fails(const struct adapter *adapter, const char *call);

/* domain.c */
struct domain *domain_of(const struct adapter *adapter);
bool vector_holds(const struct vector *vector, struct place place);

/* region.c */
int region_open(struct fid *fid, const struct fi_mr_attr *attributes, uint64_t flags,
		struct fid_mr **opened);
/* The bytes that a peer's write or read names, or NULL if it may not have them. */
char *region_reach(const struct domain *domain, const struct endpoint *target,
		   const struct transfer *transfer);
void region_check_local(const struct endpoint *endpoint, const void *descriptor, const void *bytes,
			size_t size, uint64_t access);

/* options.c */

/* queue.c */
int queue_open(struct fid_domain *fid, struct fi_cq_attr *attributes, struct fid_cq **opened,
	       void *context);
void queue_add(struct queue *queue, struct fi_cq_err_entry entry);

/* endpoint.c */
int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
		  void *context);
/* NULL if it is closed, or its process is dead. */
struct endpoint *endpoint_at(struct place place);
/* Takes over a message or a write that has arrived whole. */
void endpoint_receive(struct endpoint *endpoint, struct transfer *transfer);

/* post.c */
void post_begin(struct endpoint *endpoint, struct adapter *target, struct transfer *transfer,
		void *context);
/* Completes it, with an error unless that is 0. What it has not sent yet goes on from a copy. */
void post_end(struct post *post, int error);
/* Ends it as its endpoint closes. Some of what it has not sent yet may go on all the same. */
void post_cancel(struct post *post);
void transfer_keep_copy(struct transfer *transfer);
/* Its post, if any is left, completes once word of the arrival gets back. */
void transfer_arrived(struct transfer *transfer);
/* Fails its post, if any is left. */
void transfer_free(struct transfer *transfer);

/* flow.c: the connection from one endpoint to one place. NULL if a post must be tried again. */
struct flow *flow_for_post(struct endpoint *from, struct place to);
void flow_add(struct flow *flow, struct transfer *transfer);
void flows_note_close(struct endpoint *endpoint);

/* decode.c: the plugin's message in words, until the next call. */
const char *message_text(const void *bytes, size_t size);

#endif
