/* What the back end knows of libfabric's providers, and of their faults in each release. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "plugin/transport/ofi/later_api.h"
#include "plugin/transport/transport.h"

/* How an iface must treat its provider. In brackets are the providers and releases that need it. */
struct quirks {
	bool aborts_without_event_queue; /* [efa, efa-direct] on an error of no operation's */
	bool vector_per_endpoint;	 /* [efa-direct 2.1] no two endpoints can share a vector */
	bool domains_share_keys; /* [efa-direct 2.1] a key is good at all the process's endpoints */
	bool holds_error_open; /* [efa-direct] a read stops on an error, and a close then crashes */
	bool endpoints_are_scarce;   /* [efa, efa-direct] the NIC has 256, for all processes */
	bool refuses_traffic_class;  /* [cxi] no endpoint opens with a DSCP value */
	uint8_t write_address_bytes; /* [efa, efa-direct] only so much of one steers a write */
	unsigned completions;	     /* [efa, efa-direct] an overflow of the queue is fatal */
	int refusal_code;	     /* [efa, efa-direct] the vendor code for "no such endpoint" */
};

struct ofi_nic {
	struct fi_info *info;
	struct quirks quirks;
};

static inline struct ofi_nic *ofi_nic(const struct nic *nic)
{
	return nic->back_end_data;
}

/* provider.c */

/* NULL for one that is not ours. */
const struct provider *provider_of(const struct fi_info *info);
/* Through either of its two fabrics. */
bool nic_is_efa(const struct nic *nic);
bool info_is_ip(const struct fi_info *info);
/* With a copy of the info. Fails only for memory. */
bool ofi_make_nic(struct nic *nic, const struct fi_info *info);
/* `key` counts only where the provider does not choose. Returns 0 or a libfabric error. */
int registration_open(const struct nic *nic, struct fid_domain *domain,
		      const struct memory_range *range, uint64_t key, struct fid_mr **registration);

/* interfaces.c: adds what the kernel knows of IP interfaces. Fails only for memory. */
bool interfaces_complete(struct nic_list *list, int family);

/* startup.c: call it before anything else in libfabric. A choice that the user has made stands. */
void libfabric_start(void);

/*
 * abilities.c: fills in each NIC from `caps` on. `gpu_offers` is what libfabric offers with
 * FI_HMEM; a NIC that is to take GPU memory gets its info from there. Fails only for memory.
 */
bool abilities_assess(struct nic_list *list, const struct fi_info *gpu_offers);

/* efa.c */

/* Completes the list's EFA NICs, once their `gpu` says what CUDA and libfabric allow. */
void efa_assess(struct nic_list *list);
/* For an endpoint that is not yet enabled. Returns 0 or a libfabric error. */
int efa_set_options(const struct nic *nic, struct fid_ep *ep);

/* What it may mean when an endpoint fails to open for lack of memory. */
#define EFA_QUEUE_PAIR_LIMIT \
	"An EFA NIC has 256 queue pairs for all processes together (`rdma resource show` counts " \
	"them), and each worker takes 3, or 5 during a failover. If they have run out, lower " \
	"RAILSCOPE_WORKERS, or run fewer processes on this NIC."
