/* Hands each question about a NIC to its back end. */
#include "plugin/transport/nic.h"

#include <stdlib.h>

#include "plugin/transport/ib_settings.h"
#include "plugin/transport/ip/identity.h"
#include "plugin/transport/ofi/nics.h"
#include "plugin/transport/verbs/address.h"
#include "plugin/transport/verbs/nics.h"

static bool is_verbs(const struct nic *nic)
{
	return nic->provider->back_end == BACK_END_VERBS;
}

bool nic_list_load(struct nic_list *list, int family)
{
	*list = (struct nic_list){0};
	ib_settings_load();
	if (!ofi_list_nics(list, family) || !verbs_add_nics(list)) {
		nic_list_free(list);
		return false;
	}
	nic_list_sort(list);
	return true;
}

void nic_list_free(struct nic_list *list)
{
	for (struct nic *nic = list->nics; nic < list->nics + list->count; nic++) {
		if (is_verbs(nic))
			verbs_free_nic(nic);
		else
			ofi_free_nic(nic);
	}
	free(list->nics);
	list->nics = NULL;
	list->count = 0;
}

void nic_set_aside(const struct nic *nic)
{
	if (is_verbs(nic))
		verbs_close_nic(nic);
	else if (nic->ip)
		nic->ip->followed = false;
}

void nic_list_poll(struct nic_list *list)
{
	for (struct nic *nic = list->nics; nic < list->nics + list->count; nic++) {
		if (is_verbs(nic))
			verbs_read_events(nic);
	}
}

bool nic_can_address(const struct nic *nic, const struct address *address)
{
	return is_verbs(nic) ? verbs_address_is_valid(address->bytes, address->size)
			     : ofi_can_address(nic, address);
}

static enum probe_result foreign_address(const struct nic *nic, const struct address *address)
{
	if (!address->size)
		return PROBE_UNREACHABLE;
	return nic->provider->kind == PROVIDER_IP && address_ip_family(address) != AF_UNSPEC
		       ? PROBE_IP_FAMILY_MISMATCH
		       : PROBE_PROVIDER_MISMATCH;
}

enum probe_result nic_mismatch(const struct nic *nic, const struct address *address)
{
	if (!nic_can_address(nic, address))
		return foreign_address(nic, address);
	return is_verbs(nic) ? verbs_mismatch(nic, address) : PROBE_NONE;
}
