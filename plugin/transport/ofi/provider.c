#include "plugin/transport/ofi/provider.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "plugin/transport/ofi/nics.h"

const struct provider *provider_of(const struct fi_info *info)
{
	const struct fi_fabric_attr *fabric = info->fabric_attr;
	bool direct = fabric->name && strcmp(fabric->name, "efa-direct") == 0;

	return provider_named(BACK_END_OFI, direct ? fabric->name : fabric->prov_name);
}

bool info_is_ip(const struct fi_info *info)
{
	return info->src_addr &&
	       (info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
		info->addr_format == FI_SOCKADDR_IN6);
}

bool ofi_make_nic(struct nic *nic, const struct fi_info *info)
{
	struct ofi_nic *own = calloc(1, sizeof(*own));

	if (!own || !(own->info = fi_dupinfo(info))) {
		free(own);
		return false;
	}
	*nic = (struct nic){.provider = provider_of(info), .back_end_data = own};
	COPY_TEXT(nic->name, info->domain_attr->name);
	return true;
}

bool ofi_can_address(const struct nic *nic, const struct address *address)
{
	const struct fi_info *info = ofi_nic(nic)->info;

	if (!address->size)
		return false;
	if (info->addr_format == FI_ADDR_STR)
		return address->bytes[address->size - 1] == '\0';
	if (info->src_addrlen && address->size != info->src_addrlen)
		return false;
	return !info_is_ip(info) ||
	       memcmp(address->bytes, info->src_addr, sizeof(sa_family_t)) == 0;
}

bool nic_is_efa(const struct nic *nic)
{
	return strncmp(nic->provider->name, "efa", 3) == 0;
}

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
	bool declared = range->on_gpu && ofi_nic(nic)->info->caps & FI_HMEM;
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

	return fi_mr_regattr(domain, &roomy.attr, range->by_dmabuf ? REGISTER_DMABUF : 0,
			     registration);
}
