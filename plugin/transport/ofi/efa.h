/*
 * What EFA needs, in each release of libfabric and on each kind of host. The provider has two
 * fabrics: `efa-direct` is the device as it is, and `efa` adds a protocol of its own.
 * docs/efa.md has the reasons.
 */
#pragma once

#include "plugin/transport/ofi/nic.h"
#include "plugin/util/log.h"

struct fid_ep;

/* Completes the list's EFA NICs, once their `gpu` says what CUDA and libfabric allow. */
void efa_assess(struct nic_list *list);
/* For an endpoint that is not yet enabled. Returns 0 or a libfabric error. */
int efa_set_options(const struct nic *nic, struct fid_ep *ep);

/* What it may mean when an endpoint fails to open for lack of memory. */
#define EFA_QUEUE_PAIR_LIMIT \
	"An EFA NIC has 256 queue pairs for all processes together (`rdma resource show` counts " \
	"them), and each communicator takes 3, or 5 after a failover. If they have run out, use " \
	"fewer communicators on this NIC."
