#include "tests/integration/stranger.h"

#include <rdma/fi_errno.h>
#include <string.h>

#include "tests/integration/children.h"

static struct ports found;

static bool note_if_listening(int fd)
{
	struct sockaddr_in address = {0};
	int listening = 0;

	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(listening)});
	if (!listening ||
	    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) ||
	    address.sin_addr.s_addr != htonl(INADDR_LOOPBACK))
		return false;
	ck_assert_uint_lt(found.count, sizeof(found.all) / sizeof(found.all[0]));
	found.all[found.count++] = address;
	return true;
}

struct ports own_ports(void)
{
	found.count = 0;
	ck_assert_uint_gt(count_sockets(note_if_listening), 0);
	return found;
}

struct stranger stranger_open(void)
{
	const char *provider = state_read()->header.provider;
	struct stranger it = {0};
	struct fi_info *hints = fi_allocinfo();

	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup(provider);
	ck_assert(!fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &it.infos));
	fi_freeinfo(hints);

	struct fi_info *info = it.infos;

	while (info && strcmp(info->fabric_attr->prov_name, provider) != 0)
		info = info->next;
	ck_assert(info && !fi_fabric(info->fabric_attr, &it.fabric, NULL) &&
		  !fi_domain(it.fabric, info, &it.domain, NULL) &&
		  !fi_av_open(it.domain, &(struct fi_av_attr){0}, &it.av, NULL) &&
		  !fi_cq_open(it.domain, &(struct fi_cq_attr){0}, &it.cq, NULL) &&
		  !fi_endpoint(it.domain, info, &it.ep, NULL) &&
		  !fi_ep_bind(it.ep, &it.av->fid, 0) &&
		  !fi_ep_bind(it.ep, &it.cq->fid, FI_SEND | FI_RECV) && !fi_enable(it.ep));
	return it;
}

void stranger_close(struct stranger *stranger)
{
	struct fid *parts[] = {&stranger->ep->fid, &stranger->cq->fid, &stranger->av->fid,
			       &stranger->domain->fid, &stranger->fabric->fid};

	for (size_t i = 0; i < 5; i++)
		fi_close(parts[i]);
	fi_freeinfo(stranger->infos);
}

fi_addr_t stranger_resolve(const struct stranger *stranger, const struct sockaddr_in *address)
{
	fi_addr_t resolved = FI_ADDR_NOTAVAIL;

	ck_assert_int_eq(fi_av_insert(stranger->av, address, 1, &resolved, 0, NULL), 1);
	return resolved;
}

bool stranger_poll(const struct stranger *stranger)
{
	struct fi_cq_entry entry;
	ssize_t count = fi_cq_read(stranger->cq, &entry, 1);

	if (count == -FI_EAVAIL)
		count = fi_cq_readerr(stranger->cq, &(struct fi_cq_err_entry){0}, 0);
	return count == 1;
}
