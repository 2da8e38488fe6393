#include "plugin/transport/fallback.h"

#include <stdlib.h>

#include "plugin/transport/ib_settings.h"
#include "plugin/transport/ports.h"
#include "plugin/transport/verbs/nics.h"
#include "plugin/util/environment.h"
#include "plugin/util/name_filter.h"
#include "plugin/util/settings.h"

enum { NAMES_SHOWN = 8 };

static bool is_for(const struct active_port *port, const char *provider)
{
	return strcmp(port->provider, provider) == 0;
}

static bool left_out_by_hca(const struct active_port *port)
{
	return is_for(port, "verbs") &&
	       !name_filter_passes_port(getenv("NCCL_IB_HCA"), port->device, port->number);
}

/*
 * An NCCL_IB_HCA that lists other names may be a mistake, and one that excludes this port is not.
 * Sites set NCCL's own InfiniBand variables on EFA hosts too, where they mean nothing.
 */
static bool user_declines(const struct active_port *port)
{
	const char *hcas = getenv("NCCL_IB_HCA");

	if (provider_is_declined(port->provider))
		return true;
	if (is_for(port, "verbs") && (ib_settings.disable || environment_is_on("NCCL_IB_DISABLE")))
		return true;
	return hcas && strchr(hcas, '^') && left_out_by_hca(port);
}

static void add_cause(struct line *line, const struct active_port *port, uint32_t libfabric_version)
{
	if (left_out_by_hca(port))
		line_add(line, "NCCL_IB_HCA=%.100s names none that can. Correct that",
			 getenv("NCCL_IB_HCA"));
	else if (!port_has_device_file(port))
		line_add(line, "their device files are missing. Give a container %s",
			 is_for(port, "cxi") ? "/dev/cxi*" : "/dev/infiniband");
	else if (is_for(port, "verbs"))
		verbs_explain_absence(line, port->device);
	else if (is_for(port, "efa") && libfabric_version < (2 << 16 | 2))
		line_add(line,
			 "libfabric offers no `efa` for them. It must be built with that "
			 "provider, and up to 2.1 it gives up on a host that also has another "
			 "kind of RDMA NIC, as P6-B200 has. Use libfabric 2.2 or later");
	else
		line_add(line,
			 "libfabric offers no `%s` for them. It must be built with that provider, "
			 "and be able to open every RDMA device "
			 "that it sees; FI_LOG_LEVEL=warn tells more. Mend that",
			 port->provider);
}

/* An EFA host may have InfiniBand ports too, which only manage its NVSwitches. */
static const struct active_port *most_telling(const struct active_port *ports, unsigned count)
{
	for (const struct active_port *port = ports; port < ports + count; port++) {
		if (!is_for(port, "verbs"))
			return port;
	}
	return ports;
}

static bool is_listed(const struct active_port *port, const struct active_port *ports,
		      unsigned count)
{
	return count && strcmp(ports[count - 1].device, port->device) == 0;
}

bool fallback_is_allowed(const struct provider *provider, uint32_t libfabric_version,
			 struct line *why_not)
{
	struct active_port ports[ACTIVE_PORTS_MAX];
	bool to_verbs = provider->back_end == BACK_END_VERBS;
	unsigned wanted = 0;

	if ((provider->kind != PROVIDER_IP && !to_verbs) || *settings.provider || *settings.rails)
		return true;
	for (unsigned i = 0, count = ports_list_active(ports); i < count; i++) {
		if (to_verbs && is_for(&ports[i], "verbs"))
			continue;
		if (!user_declines(&ports[i]) && !is_listed(&ports[i], ports, wanted))
			ports[wanted++] = ports[i];
	}
	if (!wanted)
		return true;
	line_add(why_not, "this host has RDMA NICs with an active port (");
	for (unsigned i = 0; i < wanted && i < NAMES_SHOWN; i++)
		line_add(why_not, "%s%s", i ? ", " : "", ports[i].device);
	line_add(why_not, "%s), but they cannot be used: ", wanted > NAMES_SHOWN ? ", ..." : "");
	add_cause(why_not, most_telling(ports, wanted), libfabric_version);
	line_add(why_not, ", or set RAILSCOPE_PROVIDER=tcp to run over TCP, which is far slower.");
	if (to_verbs)
		line_add(why_not, " RAILSCOPE_PROVIDER=verbs takes the host's InfiniBand or RoCE "
				  "ports, but those may only manage its NVSwitches.");
	return false;
}
