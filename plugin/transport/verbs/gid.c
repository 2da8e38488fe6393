#include "plugin/transport/verbs/gid.h"

#include "plugin/transport/ib_settings.h"

static struct in6_addr as_ip(const union ibv_gid *gid)
{
	struct in6_addr ip;

	memcpy(&ip, gid, sizeof(ip));
	return ip;
}

/* An unused entry on InfiniBand may keep the default subnet prefix. */
bool gid_is_empty(const union ibv_gid *gid)
{
	uint64_t prefix = be64toh(gid->global.subnet_prefix);

	return !gid->global.interface_id && (!prefix || prefix == UINT64_C(0xfe80) << 48);
}

bool gid_is_ipv4(const union ibv_gid *gid)
{
	struct in6_addr ip = as_ip(gid);

	return IN6_IS_ADDR_V4MAPPED(&ip);
}

uint16_t gid_routable_lid(const union ibv_gid *gid)
{
	return (uint16_t)(be64toh(gid->global.subnet_prefix) >> 16);
}

static bool is_in(const union ibv_gid *gid, const struct address_range *range)
{
	for (int bit = 0; bit < range->bits; bit++) {
		if ((gid->raw[bit / 8] ^ range->base.s6_addr[bit / 8]) & 0x80 >> bit % 8)
			return false;
	}
	return true;
}

/*
 * An IPv4 address of the other RoCE version is still better than the port's first entry, which is
 * link-local and crosses no router. An IPv6 one is not, to NCCL, and both ends must choose alike.
 */
static int merit(const struct gid_entry *entry)
{
	struct in6_addr ip = as_ip(&entry->gid);
	bool ipv4 = gid_is_ipv4(&entry->gid);

	if (gid_is_empty(&entry->gid))
		return 0;
	if (ipv4 != (ib_settings.family == AF_INET) || IN6_IS_ADDR_LINKLOCAL(&ip) ||
	    !is_in(&entry->gid, &ib_settings.range))
		return 1;
	if (entry->roce_version == ib_settings.roce_version)
		return 3;
	return ipv4 ? 2 : 1;
}

static int if_filled(const struct gid_table *table, int index)
{
	return index < table->count && !gid_is_empty(&table->entries[index].gid) ? index : NO_GID;
}

int gid_choose_for_roce(const struct gid_table *table)
{
	int best = 0;

	if (ib_settings.gid_index != IB_UNSET)
		return if_filled(table, ib_settings.gid_index);
	for (int index = 1; index < table->count; index++) {
		if (merit(&table->entries[index]) > merit(&table->entries[best]))
			best = index;
	}
	return if_filled(table, best);
}

int gid_find(const struct gid_table *table, const union ibv_gid *gid, uint8_t roce_version)
{
	for (int index = 0; index < table->count; index++) {
		const struct gid_entry *entry = &table->entries[index];

		if (!memcmp(entry->gid.raw, gid->raw, sizeof(gid->raw)) &&
		    entry->roce_version == roce_version)
			return if_filled(table, index);
	}
	return NO_GID;
}

int gid_choose_for_infiniband(const struct gid_table *table)
{
	int routable = if_filled(table, ib_settings.routable_gid_index);

	if (routable != NO_GID && gid_routable_lid(&table->entries[routable].gid))
		return routable;
	return if_filled(table, 0);
}
