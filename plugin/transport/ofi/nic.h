/* What libfabric offers on this host, of the providers that can do our work. */
#pragma once

#include "plugin/gpu/cuda.h"
#include "plugin/transport/address.h"

struct fi_info;

enum provider_kind { PROVIDER_RDMA, PROVIDER_IP, PROVIDER_LOCAL };

struct provider {
	const char *name;     /* libfabric's */
	const char *asked_as; /* the values of RAILSCOPE_PROVIDER that mean it, between commas */
	enum provider_kind kind;
};

/* From best to worst. Ends with a NULL name. */
extern const struct provider providers[];

/* NULL for one that is not ours. */
const struct provider *provider_of(const struct fi_info *info);

/* How a lane must treat a provider, in the release and on the NIC at hand. */
struct quirks {
	bool over_verbs;		 /* see verbs.h */
	bool aborts_without_event_queue; /* on an error that belongs to no operation */
	bool vector_per_endpoint;	 /* no two endpoints can share an address vector */
	bool domains_share_keys;   /* a key is good at every endpoint of the process on this NIC */
	bool holds_error_open;	   /* a read may stop on an error, and a close then crashes */
	bool must_know_writer;	   /* a target takes writes only from resolved addresses */
	bool endpoints_are_scarce; /* the NIC has few, for all processes together */
	bool refuses_traffic_class;
	uint8_t write_address_bytes; /* how much of an address steers a write; 0 for all of it */
	unsigned completions;	     /* the size of the completion queue; 0 for the usual */
};

/* One domain of one provider, with the best of its addresses. */
struct nic {
	const struct provider *provider;
	struct fi_info *info;
	char name[64];
	char address[64];   /* for people; may be empty */
	char *pci_path;	    /* NULL if it is no PCI device */
	unsigned interface; /* the kernel's index, for IP providers */
	uint32_t speed_mbps;
	bool loopback;
	struct gpu_abilities gpu; /* of the NIC, its provider and the GPUs together */
	struct quirks quirks;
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

/* Whether an address from the wire is of this NIC's kind, and so safe to hand to its provider. */
bool nic_can_address(const struct nic *nic, const struct address *address);
/* Through either of its two fabrics. */
bool nic_is_efa(const struct nic *nic);
/* For people: an IP address without its port, or else the bytes. */
void address_describe(const struct address *address, char *text, size_t size);
