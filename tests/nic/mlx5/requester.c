#include "tests/nic/mlx5/requester.h"

#include <stdlib.h>

#include "nanoseconds.h"
#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/mlx5/responder.h"
#include "tests/nic/mlx5/route.h"

/* Far sooner than a real NIC, so that a write is there at the first moment that it could be. */
#define RETRANSMIT_NS	(1 * NS_PER_MS)
#define RNR_BACKOFF_NS	(100 * NS_PER_US)
#define REORDER_MOST_NS (400 * NS_PER_US)
#define TIMEOUT_UNIT_NS INT64_C(4096)

enum { RNR_RETRY_FOR_EVER = 7 };

static struct pair *busy;

void requester_post(struct request *request)
{
	struct pair *pair = request->pair;

	request->psn = pair->next_psn;
	pair->next_psn = request_next_psn(request);
	*(pair->first ? &pair->last->next : &pair->first) = request;
	pair->last = request;
	if (!pair->busy) {
		pair->busy = true;
		pair->retry_at_ns = pair->unanswered_since_ns = 0;
		pair->next_busy = busy;
		busy = pair;
	}
}

static struct request *take_first(struct pair *pair)
{
	struct request *request = pair->first;

	pair->first = request->next;
	return request;
}

/* A request asks for the link only when its turn comes, so queue pairs take turns. */
static bool is_due(struct request *request, int64_t now)
{
	static unsigned short seed[3] = {1, 2, 3};
	struct nic *nic = request->pair->nic;
	uint64_t mbit = request_is_write(request) ? nic->file->controls.mbit : 0;

	if (request->due_ns)
		return now >= request->due_ns;
	request->due_ns = request->posted_ns;
	if (mbit) {
		if (nic->busy_until_ns < request->posted_ns)
			nic->busy_until_ns = request->posted_ns;
		nic->busy_until_ns += (int64_t)(request->length * UINT64_C(8000) / mbit);
		request->due_ns = nic->busy_until_ns;
	}
	if (nic->file->controls.reorders)
		request->due_ns += nrand48(seed) % REORDER_MOST_NS;
	return now >= request->due_ns;
}

static void record_write(const struct request *request)
{
	struct pair *pair = request->pair;
	struct nic_counters *counters = &pair->nic->file->counters;
	const struct ibv_ah_attr *route = &pair->shared->route.attr;

	counters->service_level = route->sl;
	counters->traffic_class = route->grh.traffic_class;
	counters->gid_index = route->grh.sgid_index;
	counters->pkey_index = pair->shared->pkey_index;
	counters->path_mtu = mtu_bytes(pair->shared->mtu);
	counters->timeout = pair->timeout;
	counters->retry_count = pair->retry_count;
	counters->empty_writes += !request->length;
	counters->plain_writes += request->wr.opcode == IBV_WR_RDMA_WRITE;
	counters->writing_qps += !pair->has_written;
	pair->has_written = true;
}

/* Returns whether an answer came. */
static bool transmit(struct request *request, struct nic *to, int64_t now)
{
	struct pair *pair = request->pair;
	void *local = request->delivered ? NULL : request_memory(request);

	if (!request->delivered && !local) {
		request->status = IBV_WC_LOC_PROT_ERR;
		return request->delivered = true;
	}
	if (!to || !link_carries(pair->nic, to))
		return false;

	bool repeated = request->delivered, answered = respond_reliably(request, to, local);

	if (!repeated && request->delivered && !request->status) {
		if (request->wr.opcode != IBV_WR_RDMA_READ)
			pair->nic->file->counters.sent_bytes += request->length;
		if (request_is_write(request))
			record_write(request);
	}
	if (answered && !request->delivered) {
		pair->retry_at_ns = now + RNR_BACKOFF_NS;
		request->status = IBV_WC_RNR_RETRY_EXC_ERR;
		request->delivered = pair->rnr_retry != RNR_RETRY_FOR_EVER &&
				     request->rnr_tries++ == pair->rnr_retry;
	}
	return answered;
}

/* A sender does not wait for answers, so later requests arrive although none comes back. */
static void transmit_rest(struct pair *pair, struct nic *to, int64_t now)
{
	for (struct request *request = pair->first;
	     request->delivered && !request->status && request->next; request = request->next) {
		if (!request->next->delivered && is_due(request->next, now))
			transmit(request->next, to, now);
	}
}

/* The first try and each retry wait for 4.096 us * 2^timeout. A timeout of 0 waits for ever. */
static void note_silence(struct pair *pair, int64_t now)
{
	int64_t patience = (TIMEOUT_UNIT_NS << pair->timeout) * (pair->retry_count + 1);

	if (!pair->unanswered_since_ns)
		pair->unanswered_since_ns = now;
	pair->retry_at_ns = now + RETRANSMIT_NS;
	if (pair->timeout && now - pair->unanswered_since_ns >= patience)
		request_end(take_first(pair), IBV_WC_RETRY_EXC_ERR);
}

/* Returns whether the first request has ended. */
static bool advance(struct pair *pair, int64_t now)
{
	struct request *request = pair->first;

	if (pair->shared->state == IBV_QPS_ERR) {
		request_end(take_first(pair), IBV_WC_WR_FLUSH_ERR);
		return true;
	}
	if (now < pair->retry_at_ns || !is_due(request, now))
		return false;

	struct nic *to = route_end(&pair->shared->route, pair->nic);

	if (!transmit(request, to, now)) {
		transmit_rest(pair, to, now);
		note_silence(pair, now);
		return pair->shared->state == IBV_QPS_ERR;
	}
	pair->unanswered_since_ns = 0;
	if (!request->delivered)
		return false;
	request_end(take_first(pair), request->status);
	return true;
}

void requester_progress(void)
{
	int64_t now = busy ? clock_ns(CLOCK_MONOTONIC) : 0;

	for (struct pair **link = &busy, *pair; (pair = *link);) {
		while (pair->first && advance(pair, now))
			continue;
		pair->busy = pair->first;
		if (pair->busy)
			link = &pair->next_busy;
		else
			*link = pair->next_busy;
	}
}

void requester_cancel(struct pair *pair)
{
	struct pair **link = &busy;

	while (pair->first)
		free(take_first(pair));
	while (*link && *link != pair)
		link = &(*link)->next_busy;
	if (*link)
		*link = pair->next_busy;
	pair->busy = false;
}

void mlx5_disown(void)
{
	while (busy)
		requester_cancel(busy);
}
