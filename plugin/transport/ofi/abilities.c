/* What each NIC can do beyond moving host memory, and how its provider must be treated. */
#include "plugin/transport/ofi/provider.h"
#include "plugin/util/environment.h"

static bool is_of(const struct nic *nic, const char *provider)
{
	return strcmp(nic->provider->name, provider) == 0;
}

static void assess_cxi(struct nic *nic, uint32_t library)
{
	ofi_nic(nic)->quirks.refuses_traffic_class = true;
	if (FI_VERSION_LT(library, FI_VERSION(2, 5)))
		nic->unfit = "before libfabric 2.5, cxi (Slingshot) has no writes with completion "
			     "data. Use libfabric 2.5 or later, and set FI_CXI_ENABLE_WRITEDATA=1";
	else if (!environment_is_on("FI_CXI_ENABLE_WRITEDATA"))
		nic->unfit =
			"cxi delivers no completion data with writes unless it is told to. Set "
			"FI_CXI_ENABLE_WRITEDATA=1";
}

static const struct fi_info *find_offer(const struct nic *nic, const struct fi_info *offer)
{
	for (; offer; offer = offer->next) {
		if (offer->caps & FI_HMEM && provider_of(offer) == nic->provider &&
		    offer->addr_format == ofi_nic(nic)->info->addr_format &&
		    offer->src_addrlen == ofi_nic(nic)->info->src_addrlen &&
		    strcmp(offer->domain_attr->name, ofi_nic(nic)->info->domain_attr->name) == 0 &&
		    (!offer->src_addrlen || memcmp(offer->src_addr, ofi_nic(nic)->info->src_addr,
						   offer->src_addrlen) == 0))
			break;
	}
	return offer;
}

/*
 * `efa-direct` never touches a payload, so it need not know that memory is a GPU's. It then makes
 * no CUDA call, and works the same whether libfabric was built with CUDA or not.
 */
static bool assess_gpu(struct nic *nic, const struct fi_info *gpu_offers, uint32_t library)
{
	bool needs_hmem = !is_of(nic, "efa-direct");
	const struct fi_info *offer = needs_hmem ? find_offer(nic, gpu_offers) : NULL;

	if (nic->provider->kind != PROVIDER_RDMA)
		nic->gpu =
			gpu_unable("the provider has no RDMA, so NCCL copies through host memory");
	else if (needs_hmem && !offer)
		nic->gpu = gpu_unable("libfabric offers no FI_HMEM here: it needs to be built with "
				      "CUDA, and the nvidia-peermem module or dmabuf");
	else
		nic->gpu = gpu_assess();
	if (!nic->gpu.no_dmabuf && library < API_WITH_DMABUF)
		nic->gpu.no_dmabuf = "it needs libfabric 1.20 or later";
	if (!offer || nic->gpu.no_direct)
		return true;

	struct fi_info *gpu_info = fi_dupinfo(offer);

	if (!gpu_info)
		return false;
	fi_freeinfo(ofi_nic(nic)->info);
	ofi_nic(nic)->info = gpu_info;
	return true;
}

bool abilities_assess(struct nic_list *list, const struct fi_info *gpu_offers)
{
	for (struct nic *nic = list->nics; nic < list->nics + list->count; nic++) {
		if (!assess_gpu(nic, gpu_offers, list->libfabric_version))
			return false;

		int mr_mode = ofi_nic(nic)->info->domain_attr->mr_mode;

		nic->caps = (struct transport_caps){
			.byte_stream = nic->provider->kind == PROVIDER_IP,
			.must_know_writer = is_of(nic, "efa-direct"),
			.keys_end_with_target = mr_mode & FI_MR_ENDPOINT,
			.addresses_change = nic->provider->kind == PROVIDER_IP,
			.virtual_addresses = mr_mode & FI_MR_VIRT_ADDR,
		};
		if (is_of(nic, "cxi"))
			assess_cxi(nic, list->libfabric_version);
	}
	efa_assess(list);
	return true;
}
