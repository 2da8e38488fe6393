/* Somebody else on loopback, and the ports at which the plugin in this process can be met. */
#ifndef RAILSCOPE_TESTS_STRANGER_H
#define RAILSCOPE_TESTS_STRANGER_H

#include <netinet/in.h>
#include <rdma/fi_endpoint.h>
#include <stdbool.h>

struct ports {
	size_t count;
	struct sockaddr_in all[32];
};

/* Where this process listens on loopback. */
struct ports own_ports(void);

/* Another program's libfabric endpoint on loopback. */
struct stranger {
	struct fi_info *infos;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
};

/* On the provider that the plugin uses. */
struct stranger stranger_open(void);
fi_addr_t stranger_resolve(const struct stranger *stranger, const struct sockaddr_in *address);
/* Drives its provider. Returns whether one of its operations has ended, well or not. */
bool stranger_poll(const struct stranger *stranger);
void stranger_close(struct stranger *stranger);

#endif
