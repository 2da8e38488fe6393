/*
 * Whether anything listens at a peer's address. libfabric does not tell why a connection fails, so
 * over TCP the iface dials by itself. On EFA the peer's NIC refuses the sends.
 */
#include <stdlib.h>

#include "plugin/transport/ofi/dial.h"
#include "plugin/transport/ofi/iface.h"
#include "plugin/util/clock.h"

/* A dial is given up before the kernel would repeat it, and the next probe begins a new one. */
#define DIAL_KEPT   (900 * NS_PER_MS)
#define ANSWER_KEPT (100 * NS_PER_MS)
/* From one probe of a silent peer to the next. */
#define REFUSAL_KEPT (1200 * NS_PER_MS)

struct query {
	struct list link;
	destination to;
	int dial; /* -1 when there is none under way */
	enum presence answer;
	int64_t expires;
};

static struct query *find_query(const struct ofi_iface *iface, destination to)
{
	list_for_each (query, &iface->presences, struct query, link) {
		if (query->to == to)
			return query;
	}
	return NULL;
}

static struct query *add_query(struct ofi_iface *iface, destination to)
{
	struct query *query = malloc(sizeof(*query));

	if (query) {
		*query =
			(struct query){.to = to, .dial = -1, .expires = clock_coarse() + DIAL_KEPT};
		list_append(&iface->presences, &query->link);
	}
	return query;
}

enum presence ofi_presence(struct iface *base, destination to, const struct address *address)
{
	struct ofi_iface *iface = ofi_iface(base);
	struct query *query = find_query(iface, to);

	if (!query && base->nic->caps.byte_stream && (query = add_query(iface, to)))
		query->dial = dial_begin(iface->info->src_addr, address);
	if (!query)
		return PRESENCE_UNKNOWN;
	if (query->dial >= 0 && dial_has_ended(query->dial, &query->answer)) {
		dial_close(query->dial);
		query->dial = -1;
		query->expires = clock_coarse() + ANSWER_KEPT;
	}
	return query->answer;
}

void presence_note_refusal(struct ofi_iface *iface, destination to)
{
	struct query *query = find_query(iface, to);

	if (query || (query = add_query(iface, to))) {
		query->answer = PRESENCE_REFUSED;
		query->expires = clock_coarse() + REFUSAL_KEPT;
	}
}

void presence_expire(struct ofi_iface *iface, int64_t now)
{
	list_for_each (query, &iface->presences, struct query, link) {
		if (now < query->expires)
			continue;
		if (query->dial >= 0)
			dial_close(query->dial);
		list_remove(&query->link);
		free(query);
	}
}
