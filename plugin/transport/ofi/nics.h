/* The NICs that libfabric offers, for plugin/transport/nic.c. */
#pragma once

#include "plugin/transport/nic.h"

/* Fills an empty list. Fails only for memory, and leaves the list to be freed. */
bool ofi_list_nics(struct nic_list *list, int family);
void ofi_free_nic(struct nic *nic);
bool ofi_can_address(const struct nic *nic, const struct address *address);
