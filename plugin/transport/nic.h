/* The NICs of this host that a transport can drive. */
#pragma once

#include <stdatomic.h>

#include "plugin/gpu/cuda.h"
#include "plugin/transport/address.h"
#include "vocabulary.h"

enum back_end { BACK_END_OFI, BACK_END_VERBS };
enum provider_kind { PROVIDER_RDMA, PROVIDER_IP, PROVIDER_LOCAL };

struct provider {
	const char *name;     /* libfabric's, on that back end */
	const char *asked_as; /* the values of RAILSCOPE_PROVIDER that mean it, between commas */
	enum provider_kind kind;
	const char *filter_variable; /* NCCL's setting that selects its NICs, or NULL */
	enum back_end back_end;
};

/* From best to worst. Ends with a NULL name. */
extern const struct provider providers[];

/* NULL if that back end has none of this name. */
const struct provider *provider_named(enum back_end back_end, const char *name);
/* Whether FI_PROVIDER leaves it out. */
bool provider_is_declined(const char *name);

/* All that the protocol may know of how one fabric differs from another. */
struct transport_caps {
	bool byte_stream;      /* a message costs system calls, and a loss delays all after it */
	bool must_know_writer; /* a target takes writes only from resolved addresses */
	bool keys_end_with_target; /* memory gets new keys when the target is renewed */
	bool revokes_by_peer; /* each peer has a target of its own, and its own queue of writes */
	bool probes_by_datagram; /* all messages but packets go by ENDPOINT_PROBE */
	bool addresses_change;	 /* a port may return with another one */
	bool virtual_addresses;	 /* a write names an address, and not an offset */
};

/* A verbs port, or one domain of a libfabric provider with the best of its addresses. */
struct nic {
	const struct provider *provider;
	void *back_end_data;
	struct ip_identity *ip; /* NULL unless it is a network interface, other than 127.0.0.1 */
	char name[64];
	char address[64];	     /* for people; may be empty */
	char *pci_path;		     /* NULL if it is no PCI device */
	atomic_uint interface;	     /* the kernel's index, for IP providers */
	_Atomic uint32_t speed_mbps; /* a guess, if it has been down from the start */
	uint8_t port;		     /* of a verbs device, from 1; otherwise 0 */
	bool roce;
	bool loopback;
	atomic_bool down; /* it has no link or is absent, so no iface is opened on it for now */
	atomic_uint link_losses;     /* how often the kernel has reported its link down */
	atomic_uint address_changes; /* or has given it another address */

	struct transport_caps caps;
	struct gpu_abilities gpu; /* of the NIC, its provider and the GPUs together */
	float latency_us;	  /* what NCCL should add to its own figures */
	bool writes_out_of_order; /* within one write, so NCCL's LL and LL128 are unsafe */
	bool one_device_per_gpu;  /* its maker has found that fastest on this host */
	const char *unfit; /* why it must not be used as things stand, and the remedy; or NULL */
};

struct nic_list {
	struct nic *nics; /* by provider, and then by name */
	unsigned count;
	uint32_t libfabric_version; /* major << 16 | minor */
};

/* `family` is AF_INET or AF_INET6 to allow only that, or AF_UNSPEC. Fails only for memory. */
bool nic_list_load(struct nic_list *list, int family);
void nic_list_free(struct nic_list *list);
void nic_list_sort(struct nic_list *list);
/* Counts what the NICs report in `link_losses` and `address_changes`. For the timer alone. */
void nic_list_poll(struct nic_list *list);
/* Lets go of the hardware of a NIC that no iface will open. Its description stays. */
void nic_set_aside(const struct nic *nic);

/* Whether an address from the wire is of this NIC's kind, and so safe to hand to its provider. */
bool nic_can_address(const struct nic *nic, const struct address *address);
/* PROBE_NONE if the two can talk as far as their addresses tell, and otherwise why they cannot. */
enum probe_result nic_mismatch(const struct nic *nic, const struct address *address);

/* What a peer must name to write to `at`, in memory that was registered from `base`. */
static inline uint64_t nic_remote_address(const struct nic *nic, const void *base, const void *at)
{
	return (uintptr_t)at - (nic->caps.virtual_addresses ? 0 : (uintptr_t)base);
}
