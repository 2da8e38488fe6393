/* Lists the NICs that libfabric offers. */
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "plugin/transport/ip/identity.h"
#include "plugin/transport/ofi/nics.h"
#include "plugin/transport/ofi/provider.h"
#include "plugin/transport/ports.h"

static struct fi_info *make_hints(bool for_gpu)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		return NULL;
	hints->caps = FI_MSG | FI_RMA | (for_gpu ? FI_HMEM : 0);
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY | FI_MR_ENDPOINT | (for_gpu ? FI_MR_HMEM : 0);
	hints->domain_attr->cq_data_size = sizeof(uint32_t);
	return hints;
}

/* 0 for an address of no use. A link-local one needs a scope, which means nothing to a peer. */
static int address_merit(const struct fi_info *info, int family)
{
	if (!info_is_ip(info))
		return 1;

	const struct sockaddr_in6 *source = info->src_addr;
	sa_family_t own = ((const struct sockaddr *)info->src_addr)->sa_family;

	if (family != AF_UNSPEC && own != family)
		return 0;
	if (own == AF_INET)
		return 3;
	return IN6_IS_ADDR_LINKLOCAL(&source->sin6_addr) ? 0 : 2;
}

static struct nic *find_nic(const struct nic_list *list, const struct fi_info *info)
{
	for (unsigned i = 0; i < list->count; i++) {
		struct nic *nic = &list->nics[i];

		if (nic->provider == provider_of(info) &&
		    strncmp(nic->name, info->domain_attr->name, sizeof(nic->name) - 1) == 0)
			return nic;
	}
	return NULL;
}

void ofi_free_nic(struct nic *nic)
{
	fi_freeinfo(ofi_nic(nic)->info);
	free(nic->back_end_data);
	free(nic->ip);
	free(nic->pci_path);
}

/* Release 1.17 ignores the hints for domain and address format, so the choice is made here. */
static bool consider(struct nic_list *list, const struct fi_info *info, int family)
{
	if (!provider_of(info) || !info->domain_attr->name)
		return true;

	struct nic *nic = find_nic(list, info);

	if (address_merit(info, family) <= (nic ? address_merit(ofi_nic(nic)->info, family) : 0))
		return true;

	struct nic made;

	if (!ofi_make_nic(&made, info))
		return false;
	if (nic)
		ofi_free_nic(nic);
	else
		nic = &list->nics[list->count++];
	*nic = made;
	return true;
}

/* One without a link tells no speed, and NCCL should see this host as it sees the others. */
static uint32_t interface_speed(const struct nic_list *list, const struct nic *nic)
{
	const struct ip_identity *ip = nic->ip;
	uint32_t mbps = ip ? ip->known_mbps : 0;

	for (unsigned i = 0; ip && !ip->known_mbps && !ip->running && i < list->count; i++) {
		const struct ip_identity *other = list->nics[i].ip;

		if (other && other->wire.outlet == ip->wire.outlet)
			mbps = MAX(mbps, other->known_mbps);
	}
	return mbps ?: DEFAULT_SPEED_MBPS;
}

static uint32_t link_speed(const struct nic *nic)
{
	const struct fid_nic *device = ofi_nic(nic)->info->nic;
	char kernel_name[sizeof(nic->name)];

	if (device && device->link_attr && device->link_attr->speed)
		return (uint32_t)(device->link_attr->speed / 1000000);
	memcpy(kernel_name, nic->name, sizeof(kernel_name));

	char *suffix = strstr(kernel_name, "-rdm"); /* which efa adds */

	if (suffix)
		*suffix = '\0';
	return port_speed_mbps(kernel_name, 1);
}

static char *pci_path(const struct nic *nic)
{
	const struct fid_nic *device = ofi_nic(nic)->info->nic;

	if (!device || !device->bus_attr || device->bus_attr->bus_type != FI_BUS_PCI)
		return pci_function_of("/sys/class/%s/%s/device",
				       nic->interface ? "net" : "infiniband", nic->name);

	const struct fi_pci_attr *pci = &device->bus_attr->attr.pci;

	return pci_function_of("/sys/bus/pci/devices/%04x:%02x:%02x.%x", pci->domain_id,
			       pci->bus_id, pci->device_id, pci->function_id);
}

static void describe(const struct nic_list *list, struct nic *nic)
{
	const struct fi_info *info = ofi_nic(nic)->info;
	struct address source = {0};

	if (info_is_ip(info) && info->src_addrlen <= sizeof(source.bytes) &&
	    (!nic->ip || nic->ip->had_address)) {
		source.size = (uint8_t)info->src_addrlen;
		memcpy(source.bytes, info->src_addr, source.size);
		address_describe(&source, nic->address, sizeof(nic->address));
	}
	if (nic->provider->kind == PROVIDER_IP && !nic->interface)
		nic->interface = if_nametoindex(nic->name);
	nic->loopback = strcmp(nic->name, "lo") == 0;
	nic->speed_mbps = nic->interface ? interface_speed(list, nic) : link_speed(nic);
	nic->pci_path = pci_path(nic);
}

static bool collect(struct nic_list *list, const struct fi_info *offers, int family)
{
	size_t most = 1;

	for (const struct fi_info *info = offers; info; info = info->next)
		most++;
	list->nics = calloc(most, sizeof(*list->nics));
	list->count = 0;
	if (!list->nics)
		return false;
	for (const struct fi_info *info = offers; info; info = info->next) {
		if (!consider(list, info, family))
			return false;
	}
	if (!interfaces_complete(list, family))
		return false;
	for (unsigned i = 0; i < list->count; i++)
		describe(list, &list->nics[i]);
	nic_list_sort(list);
	return true;
}

/* No offers is no failure. Fails only for memory. */
static bool ask_libfabric(bool for_gpu, struct fi_info **offers)
{
	struct fi_info *hints = make_hints(for_gpu);
	uint32_t api = MIN(fi_version(), API_WITH_DMABUF);
	int error = hints ? fi_getinfo(api, NULL, NULL, 0, hints, offers) : -FI_ENOMEM;

	if (hints)
		fi_freeinfo(hints);
	if (error)
		*offers = NULL;
	return error != -FI_ENOMEM;
}

bool ofi_list_nics(struct nic_list *list, int family)
{
	struct fi_info *offers = NULL, *gpu_offers = NULL;

	libfabric_start();
	list->libfabric_version = fi_version();

	bool loaded = ask_libfabric(false, &offers) && collect(list, offers, family);

	if (loaded && list->count && list->nics[0].provider->kind == PROVIDER_RDMA)
		loaded = ask_libfabric(true, &gpu_offers);
	loaded = loaded && abilities_assess(list, gpu_offers);
	if (offers)
		fi_freeinfo(offers);
	if (gpu_offers)
		fi_freeinfo(gpu_offers);
	return loaded;
}
