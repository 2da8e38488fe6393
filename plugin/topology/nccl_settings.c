#include "plugin/topology/nccl_settings.h"

#include <stdlib.h>

#include "plugin/util/environment.h"

static bool is_unset(const char *name)
{
	const char *value = getenv(name);

	return !value || !*value;
}

static bool set(struct catalog *catalog, const char *entry, const char *reason)
{
	if (!environment_add(entry)) {
		line_add(&catalog->error, "out of memory while setting %s", entry);
		return false;
	}
	line_add(&catalog->nccl_settings, "%s%s, because %s",
		 catalog->nccl_settings.length ? "; " : "", entry, reason);
	log_info("setting %s, because %s", entry, reason);
	return true;
}

static bool keep_to_simple(struct catalog *catalog, const struct nic *nic)
{
	if (is_unset("NCCL_PROTO"))
		return set(catalog, "NCCL_PROTO=Simple",
			   "the NIC may place a write's bytes in any order");
	if (!environment_enables_protocol("LL") && !environment_enables_protocol("LL128"))
		return true;
	line_add(&catalog->error,
		 "rail %s may place a write's bytes in any order, so NCCL's LL and LL128 protocols "
		 "could corrupt data, and NCCL_PROTO=%.64s allows one. Unset that, or set "
		 "NCCL_PROTO=Simple.",
		 nic->name, getenv("NCCL_PROTO"));
	return false;
}

/* A provider's NICs are alike in these things. */
bool nccl_settings_apply(struct catalog *catalog)
{
	const struct nic *nic = catalog->devices[0].rails[0].nic;

	if (nic->writes_out_of_order && !keep_to_simple(catalog, nic))
		return false;
	return !nic->one_device_per_gpu || !is_unset("NCCL_NETDEVS_POLICY") ||
	       set(catalog, "NCCL_NETDEVS_POLICY=max:1",
		   "a GPU is fastest here when it leaves its neighbour's NICs alone");
}
