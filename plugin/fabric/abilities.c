#include "plugin/fabric/abilities.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "plugin/fabric/later_api.h"
#include "plugin/fabric/verbs.h"

static int set_option(struct fid_ep *ep, int option, bool value)
{
	return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, option, &value, sizeof(value));
}

/* A CUDA call under NCCL can deadlock, so EFA may make none, nor use shm, which makes them. */
static int forbid_cuda_calls(struct fid_ep *ep)
{
	int error = set_option(ep, OPTION_CUDA_API_PERMITTED, false);

	if (!error || error == -FI_ENOPROTOOPT)
		error = set_option(ep, OPTION_SHARED_MEMORY_PERMITTED, false);
	return error == -FI_ENOPROTOOPT ? 0 : error;
}

int abilities_apply(const struct nic *nic, struct fid_ep *ep)
{
	if (!nic_is_efa(nic))
		return 0;

	int error = forbid_cuda_calls(ep);

	/* With host memory alone, it has no cause to call CUDA whatever it answers. */
	if (error && !nic->gpu.no_direct)
		return error;
	return nic->writes_in_order ? set_option(ep, OPTION_EFA_WRITE_IN_ORDER, true) : 0;
}

static void refuse_gpu(struct nic *nic, const char *reason)
{
	if (!nic->gpu.no_direct)
		nic->gpu = (struct gpu_abilities){.no_direct = reason, .no_dmabuf = reason};
}

static void question_efa(struct nic *nic, struct fid_ep *ep)
{
	bool emulated = true;
	size_t size = sizeof(emulated);

	if (forbid_cuda_calls(ep))
		refuse_gpu(nic, "EFA cannot reach this GPU's memory without CUDA calls");
	if (fi_getopt(&ep->fid, FI_OPT_ENDPOINT, OPTION_EFA_EMULATED_WRITE, &emulated, &size) ||
	    emulated)
		refuse_gpu(nic, "this EFA device only emulates RDMA writes");
	nic->writes_in_order = set_option(ep, OPTION_EFA_WRITE_IN_ORDER, true) == 0;
}

/* Only an endpoint can answer. Returns false if none would open. */
static bool try_efa(struct nic *nic, struct fi_info *info)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_ep *ep;
	bool opened = false;

	if (fi_fabric(info->fabric_attr, &fabric, NULL))
		return false;
	if (!fi_domain(fabric, info, &domain, NULL)) {
		opened = !fi_endpoint(domain, info, &ep, NULL);
		if (opened) {
			question_efa(nic, ep);
			fi_close(&ep->fid);
		}
		fi_close(&domain->fid);
	}
	fi_close(&fabric->fid);
	return opened;
}

/* Anything but a plain list, or a plain exclusion, counts as allowing it. */
static bool nccl_may_use_ll128(void)
{
	const char *protocols = getenv("NCCL_PROTO");

	if (!protocols || !*protocols || strpbrk(protocols, ";:"))
		return true;
	return (*protocols == '^') == !strcasestr(protocols, "LL128");
}

/* For one of libfabric's switches that is off by default. */
static bool is_on(const char *variable)
{
	const char *value = getenv(variable);

	return value && *value && !strchr("0fFnN", *value) && strcasecmp(value, "off") != 0;
}

static const char *why_unfit(const struct nic *nic)
{
	if (nic_is_efa(nic) && !nic->writes_in_order && nccl_may_use_ll128())
		return "this EFA device cannot write 128 bytes in order, so NCCL's LL128 protocol "
		       "would corrupt data. Set NCCL_PROTO=^LL128";
	if (strcmp(nic->provider->name, "cxi") == 0 && !is_on("FI_CXI_ENABLE_WRITEDATA"))
		return "cxi delivers no completion data with writes unless it is told to. Use "
		       "libfabric 2.5 or later, and set FI_CXI_ENABLE_WRITEDATA=1";
	if (verbs_library(nic) && is_on("FI_OFI_RXM_USE_SRX"))
		return "with a shared receive queue, verbs loses the completions of writes. Unset "
		       "FI_OFI_RXM_USE_SRX";
	return NULL;
}

static const struct fi_info *find_offer(const struct nic *nic, const struct fi_info *offer)
{
	for (; offer; offer = offer->next) {
		if (offer->caps & FI_HMEM && provider_of(offer) == nic->provider &&
		    offer->addr_format == nic->info->addr_format &&
		    offer->src_addrlen == nic->info->src_addrlen &&
		    strcmp(offer->domain_attr->name, nic->info->domain_attr->name) == 0 &&
		    (!offer->src_addrlen ||
		     memcmp(offer->src_addr, nic->info->src_addr, offer->src_addrlen) == 0))
			break;
	}
	return offer;
}

static bool assess(struct nic *nic, const struct fi_info *gpu_offers, uint32_t library)
{
	const struct fi_info *offer = find_offer(nic, gpu_offers);
	struct fi_info *gpu_info = offer ? fi_dupinfo(offer) : NULL;

	if (offer && !gpu_info)
		return false;
	if (nic->provider->kind != PROVIDER_RDMA)
		refuse_gpu(nic, "the provider has no RDMA, so NCCL copies through host memory");
	else if (!gpu_info)
		refuse_gpu(nic, "libfabric offers no FI_HMEM here: it needs to be built with CUDA, "
				"and the nvidia-peermem module or dmabuf");
	else
		nic->gpu = gpu_assess();
	if (nic_is_efa(nic) &&
	    !try_efa(nic, gpu_info && !nic->gpu.no_direct ? gpu_info : nic->info))
		refuse_gpu(nic, "EFA would not open an endpoint");
	if (!nic->gpu.no_dmabuf && library < API_WITH_DMABUF)
		nic->gpu.no_dmabuf = "it needs libfabric 1.20 or later";
	nic->unfit = why_unfit(nic);

	if (gpu_info) {
		fi_freeinfo(nic->gpu.no_direct ? gpu_info : nic->info);
		nic->info = nic->gpu.no_direct ? nic->info : gpu_info;
	}
	return true;
}

bool abilities_assess(struct nic_list *list, const struct fi_info *gpu_offers)
{
	for (unsigned i = 0; i < list->count; i++) {
		if (!assess(&list->nics[i], gpu_offers, list->libfabric_version))
			return false;
	}
	return true;
}
