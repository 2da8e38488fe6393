/*
 * What EFA needs, in each release of libfabric and on each kind of host. The provider has two
 * fabrics: `efa-direct` is the device as it is, and `efa` adds a protocol of its own.
 * docs/fabrics.md has the reasons.
 */
#include "plugin/transport/ofi/provider.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "plugin/transport/ofi/provider.h"
#include "plugin/util/settings.h"
#include "plugin/util/sysfs.h"

/* PCI device numbers. Each generation has the next. */
enum { EFA_OF_P4D = 0xefa0, EFA_OF_P5, EFA_OF_P5EN };

/* What AWS tells NCCL for these generations. */
enum { LATENCY_US = 75, LATENCY_FROM_P5EN_US = 35 };

/* `efa` pins 9 KiB for each entry of an endpoint's queues, 106 MiB with the device's own sizes. */
enum { DIRECT_SENDS = 1024, DIRECT_RECEIVES = 512, SENDS = 128, RECEIVES = 64 };
/* As on `efa-direct`: enough for a header alone. */
enum { INJECT_BYTES = 32 };

/* An overflow is fatal, and before libfabric 2.4 peers' writes complete with no receive posted. */
enum { COMPLETIONS = 16384 };

/* A GID and a queue pair's number. The random Q_Key that follows may not guard against writes. */
enum { WRITE_ADDRESS_BYTES = 18 };

/* The NIC's status for a send to a queue pair that does not exist. */
enum { BAD_DESTINATION_QUEUE_PAIR = 9 };

#define REMEDY_OF_RELEASE \
	" `efa-direct` would serve, but needs libfabric 2.1 or later, and before 2.4 a NIC with " \
	"unsolicited write receives. Use libfabric 2.4 or later"

static bool is_direct(const struct nic *nic)
{
	return strcmp(nic->provider->name, "efa-direct") == 0;
}

static unsigned long generation(const struct nic *nic)
{
	const struct fid_nic *device = ofi_nic(nic)->info->nic;

	return device ? strtoul(device->device_attr->device_id, NULL, 0) : EFA_OF_P5;
}

static bool host_is(const char *instance_family)
{
	return !strncmp(sysfs_read("/sys/devices/virtual/dmi/id/product_name").text,
			instance_family, strlen(instance_family));
}

static int set_option(struct fid_ep *ep, int option, bool value)
{
	return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, option, &value, sizeof(value));
}

/*
 * A CUDA call under NCCL can deadlock, and shared memory would bypass the NIC. A libfabric without
 * CUDA refuses the first option, and makes no such call.
 */
int efa_set_options(const struct nic *nic, struct fid_ep *ep)
{
	int cuda_error = set_option(ep, OPTION_CUDA_API_PERMITTED, false);
	int error = set_option(ep, OPTION_SHARED_MEMORY_PERMITTED, false);

	return error || !(ofi_nic(nic)->info->caps & FI_HMEM) ? error : cuda_error;
}

static const char *why_refused(const struct nic *nic, uint32_t library)
{
	if (generation(nic) == EFA_OF_P4D)
		return "this is the first generation of EFA, as on P4d and P4de, which has no RDMA "
		       "write. Use aws-ofi-nccl on these hosts, or set RAILSCOPE_PROVIDER=tcp";
	if (is_direct(nic) || FI_VERSION_GE(library, FI_VERSION(2, 5)))
		return NULL;
	if (FI_VERSION_LT(library, FI_VERSION(2, 2)))
		return "up to libfabric 2.1, `efa` allows one endpoint for each address vector, so "
		       "no write would ever move." REMEDY_OF_RELEASE;
	return "in libfabric 2.2 to 2.4, `efa` cannot close an endpoint on a dead rail, so a "
	       "failover would stop all traffic for seconds." REMEDY_OF_RELEASE;
}

static void describe(struct nic *nic, uint32_t library)
{
	struct fi_info *info = ofi_nic(nic)->info;

	nic->unfit = why_refused(nic, library);
	nic->latency_us = generation(nic) < EFA_OF_P5EN ? LATENCY_US : LATENCY_FROM_P5EN_US;
	nic->one_device_per_gpu = host_is("p5en.") || host_is("p6-b200.");
	ofi_nic(nic)->quirks = (struct quirks){
		.aborts_without_event_queue = true,
		.vector_per_endpoint = FI_VERSION_LT(library, FI_VERSION(2, 2)),
		.domains_share_keys = FI_VERSION_LT(library, FI_VERSION(2, 2)),
		.holds_error_open = is_direct(nic),
		.endpoints_are_scarce = true,
		.write_address_bytes = WRITE_ADDRESS_BYTES,
		.completions = COMPLETIONS,
		.refusal_code = BAD_DESTINATION_QUEUE_PAIR,
	};
	info->tx_attr->size = MIN(info->tx_attr->size, is_direct(nic) ? DIRECT_SENDS : SENDS);
	/* An injection fails with no context, and a probe's failure must tell whom it was for. */
	info->tx_attr->inject_size = MIN(info->tx_attr->inject_size, INJECT_BYTES);
	info->rx_attr->size = MIN(info->rx_attr->size, is_direct(nic) ? DIRECT_RECEIVES : RECEIVES);
}

static bool can_register(const struct nic *nic, struct fid_domain *domain,
			 const struct gpu_sample *sample, bool by_dmabuf)
{
	struct memory_range range = {.base = sample->base,
				     .size = sample->size,
				     .use = MEMORY_TARGET,
				     .on_gpu = true,
				     .by_dmabuf = by_dmabuf,
				     .dmabuf = sample->dmabuf};
	struct fid_mr *registration;

	return !registration_open(nic, domain, &range, 0, &registration) &&
	       !fi_close(&registration->fid);
}

/* Where no sample can be had, as on a full GPU, regMr will tell. */
static void try_gpu_memory(struct nic *nic, struct fid_domain *domain)
{
	struct gpu_abilities *gpu = &nic->gpu;
	struct gpu_sample sample;

	/* A sample costs a CUDA context. */
	if (*settings.provider && !strcasestr(settings.provider, "efa"))
		return;
	if (gpu->no_direct || !gpu_sample_take(&sample))
		return;
	if (!gpu->no_dmabuf && (sample.dmabuf < 0 || !can_register(nic, domain, &sample, true)))
		gpu->no_dmabuf = "the NIC's driver takes no dmabuf of this GPU";
	gpu->needs_dmabuf = !can_register(nic, domain, &sample, false);
	if (gpu->needs_dmabuf && gpu->no_dmabuf)
		*gpu = gpu_unable("the NIC's driver cannot register GPU memory: it needs a peer "
				  "memory module (efa_nv_peermem), or dmabuf");
	gpu_sample_free(&sample);
}

/*
 * P5en does not promise the order only because it may place a payload twice, which AWS holds to
 * be safe for NCCL. Both copies precede the write's completion.
 */
static int question_endpoint(struct nic *nic, struct fid_ep *ep)
{
	bool emulated = true;
	int error = fi_getopt(&ep->fid, FI_OPT_ENDPOINT, OPTION_EFA_EMULATED_WRITE, &emulated,
			      &(size_t){sizeof(emulated)});

	if (error)
		return error;
	if (emulated)
		nic->unfit = "libfabric only emulates RDMA writes on this NIC. Unset "
			     "FI_EFA_USE_DEVICE_RDMA if it is set, or set RAILSCOPE_PROVIDER=tcp";
	if (ofi_nic(nic)->info->caps & FI_HMEM &&
	    set_option(ep, OPTION_CUDA_API_PERMITTED, false)) {
		nic->gpu = gpu_unable("`efa` cannot reach this GPU's memory without CUDA calls");
		ofi_nic(nic)->info->caps &= ~FI_HMEM;
	}
	error = set_option(ep, OPTION_EFA_WRITE_IN_ORDER, true);
	nic->writes_out_of_order = error && !host_is("p5en.");
	return error == -FI_EOPNOTSUPP ? 0 : error;
}

static int question_domain(struct nic *nic, struct fid_domain *domain)
{
	struct fid_ep *ep;
	int error = fi_endpoint(domain, ofi_nic(nic)->info, &ep, NULL);

	if (error)
		return error;
	error = question_endpoint(nic, ep);
	fi_close(&ep->fid);
	if (!error && is_direct(nic))
		try_gpu_memory(nic, domain);
	return error;
}

static int question(struct nic *nic)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	int error = fi_fabric(ofi_nic(nic)->info->fabric_attr, &fabric, NULL);

	if (error)
		return error;
	error = fi_domain(fabric, ofi_nic(nic)->info, &domain, NULL);
	if (!error) {
		error = question_domain(nic, domain);
		fi_close(&domain->fid);
	}
	fi_close(&fabric->fid);
	return error;
}

/* A host's NICs are alike, so the first that answers speaks for all, a broken or full one too. */
static void assess_alike(struct nic *first, struct nic *end, uint32_t library)
{
	struct nic *answered = first;

	for (struct nic *nic = first; nic < end; nic++)
		describe(nic, library);
	if (first->unfit)
		return;
	while (answered < end && question(answered))
		answered++;
	for (struct nic *nic = first; nic < end; nic++) {
		if (answered == end) {
			nic->unfit = "no EFA NIC will open an endpoint. " EFA_QUEUE_PAIR_LIMIT
				     " FI_LOG_LEVEL=warn shows any other cause";
			continue;
		}
		nic->unfit = answered->unfit;
		nic->gpu = answered->gpu;
		ofi_nic(nic)->info->caps = ofi_nic(answered)->info->caps;
		nic->writes_out_of_order = answered->writes_out_of_order;
	}
}

void efa_assess(struct nic_list *list)
{
	struct nic *last = list->nics + list->count;

	for (struct nic *first = list->nics, *end; first < last; first = end) {
		for (end = first; end < last && end->provider == first->provider;)
			end++;
		if (nic_is_efa(first))
			assess_alike(first, end, list->libfabric_version);
	}
}
