#include "tests/origins/origins.h"

#include "plugin/protocol/protocol.h"
#include "tests/support/wrap.h"

/* Epochs and generations advance seldom, so they cross at their first step. */
enum { SHORT_LEAD = 1 };

struct origins origins;

#define BOUNDARY	    (UINT64_C(1) << origins.bits)
#define ORIGIN(field, lead) ((typeof(field))(BOUNDARY - (lead)))
#define START(field, lead)  ((field) = origins.bits ? ORIGIN(field, lead) : (field))
#define NOTE(counter, field, lead) \
	(origins.bits && (typeof(field))((field)-ORIGIN(field, lead)) >= (lead) \
		 ? origins_note_crossing(counter) \
		 : (void)0)

WRAP(pool_grow);
WRAP(peer_meet);
WRAP(worker_open);
WRAP(worker_close);
WRAP(conn_create);
WRAP(conn_close);

/* A generation has 16 bits, whose lower ones are the top of a reference. */
static uint16_t boundary_generation(void)
{
	return (uint16_t)(origins.bits > 16 ? BOUNDARY >> CONN_INDEX_BITS : BOUNDARY);
}

bool __wrap_pool_grow(struct pool *pool)
{
	if (!__real_pool_grow(pool))
		return false;
	/* Each use begins by counting itself. */
	for (struct pool_tag *tag = pool->free; tag && origins.bits; tag = tag->next_free)
		tag->generation = (uint16_t)(boundary_generation() - SHORT_LEAD - 1);
	return true;
}

struct peer *__wrap_peer_meet(struct worker *worker, const struct introduction *introduction)
{
	bool known = peer_find(worker, introduction->worker);
	struct peer *peer = __real_peer_meet(worker, introduction);

	if (peer && !known) {
		START(peer->channel.next, origins.lead);
		START(peer->channel.acked, origins.lead);
		START(peer->channel.expected, origins.lead);
	}
	return peer;
}

struct worker *__wrap_worker_open(const struct device *device, int traffic_class,
				  const struct iface_handlers *handlers)
{
	struct worker *worker = __real_worker_open(device, traffic_class, handlers);

	if (!worker)
		return NULL;
	START(worker->polls, origins.lead);
	for_each_rail (rail, worker)
		START(rail->target.epoch, SHORT_LEAD);
	return worker;
}

void __wrap_worker_close(struct worker *worker)
{
	NOTE(COUNTER_POLLS, worker->polls, origins.lead);
	for_each_rail (rail, worker)
		NOTE(COUNTER_EPOCHS, rail->target.epoch, SHORT_LEAD);
	list_for_each (peer, &worker->peers, struct peer, link)
		NOTE(COUNTER_PACKETS, peer->channel.acked, origins.lead);
	__real_worker_close(worker);
}

struct conn *__wrap_conn_create(struct binding *binding, struct peer *peer,
				enum direction direction, uint64_t id)
{
	struct conn *conn = __real_conn_create(binding, peer, direction, id);

	if (!conn || !peer)
		return conn;
	START(conn->messages, origins.lead);
	if (direction == DIRECTION_SEND) {
		START(conn->sender.next_buffer, origins.lead);
		return conn;
	}
	for_each_rail (rail, conn->worker)
		START(conn->receiver.gpu_writes[rail->index], SHORT_LEAD);
	return conn;
}

void __wrap_conn_close(struct conn *conn, enum failure told)
{
	if (origins.bits && pool_tag(conn)->generation == boundary_generation())
		origins_note_crossing(COUNTER_REFERENCES);
	if (conn->peer)
		NOTE(COUNTER_BUFFERS, conn->messages, origins.lead);
	if (conn->peer && conn->direction == DIRECTION_RECV)
		NOTE(COUNTER_GPU_WRITES, conn->receiver.gpu_writes[0], SHORT_LEAD);
	__real_conn_close(conn, told);
}
