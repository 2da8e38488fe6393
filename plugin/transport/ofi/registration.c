#include "plugin/transport/ofi/registration.h"

#include "plugin/transport/ofi/later_api.h"
#include "plugin/transport/ofi/verbs.h"

static uint64_t access_for(const struct memory_range *range)
{
	if (range->use == MEMORY_MESSAGES)
		return FI_SEND | FI_RECV | FI_READ;
	if (range->use == MEMORY_SOURCE)
		return FI_WRITE;
	return FI_REMOTE_WRITE | (range->on_gpu ? FI_REMOTE_READ : 0);
}

/* A NIC that takes GPU memory without FI_HMEM hands it to the kernel as it would any other. */
int registration_open(const struct nic *nic, struct fid_domain *domain,
		      const struct memory_range *range, uint64_t key, struct fid_mr **registration)
{
	bool declared = range->on_gpu && nic->info->caps & FI_HMEM;
	struct iovec vector = {range->base, range->size};
	struct dmabuf_range dmabuf = {range->dmabuf, range->dmabuf_offset, range->size,
				      range->base - range->dmabuf_offset};
	struct roomy_mr_attr roomy = {
		.attr = {.mr_iov = range->by_dmabuf ? (const void *)&dmabuf : &vector,
			 .iov_count = 1,
			 .access = access_for(range),
			 .requested_key = key,
			 .iface = declared ? FI_HMEM_CUDA : FI_HMEM_SYSTEM,
			 .device.cuda = declared ? range->gpu : 0},
	};
	uint64_t flags = (range->by_dmabuf ? REGISTER_DMABUF : 0) |
			 (nic->quirks.over_verbs ? VERBS_BYPASS_CACHE : 0);

	return fi_mr_regattr(domain, &roomy.attr, flags, registration);
}
