#include "tests/origins/origins.h"

#include "plugin/transfer/conn.h"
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
WRAP(stream_init);
WRAP(hub_open);
WRAP(hub_close);
WRAP(conn_create);
WRAP(conn_close);

/* A generation has 16 bits, which are the upper half of a reference. */
static uint16_t boundary_generation(void)
{
	return (uint16_t)(origins.bits > 16 ? BOUNDARY >> 16 : BOUNDARY);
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

void __wrap_stream_init(struct stream *stream)
{
	__real_stream_init(stream);
	START(stream->next, origins.lead);
	START(stream->acked, origins.lead);
	START(stream->expected, origins.lead);
}

struct hub *__wrap_hub_open(struct comm *owner, const struct device *device, uint64_t comm,
			    int traffic_class, struct comm_counters *counters,
			    const struct station_handlers *handlers)
{
	struct hub *hub = __real_hub_open(owner, device, comm, traffic_class, counters, handlers);

	if (!hub)
		return NULL;
	START(hub->station.polls, origins.lead);
	START(hub->station.transmits, origins.lead);
	for_each_rail (rail, &hub->station)
		START(hub->epochs[rail->index], SHORT_LEAD);
	return hub;
}

void __wrap_hub_close(struct hub *hub)
{
	NOTE(COUNTER_POLLS, hub->station.polls, origins.lead);
	NOTE(COUNTER_TRANSMITS, hub->station.transmits, origins.lead);
	for_each_rail (rail, &hub->station)
		NOTE(COUNTER_EPOCHS, hub->epochs[rail->index], SHORT_LEAD);
	list_for_each (peer, &hub->station.peers, struct peer, link)
		NOTE(COUNTER_PACKETS, peer->stream.acked, origins.lead);
	__real_hub_close(hub);
}

struct conn *__wrap_conn_create(struct hub *hub, struct peer *peer, enum direction direction,
				uint64_t id)
{
	struct conn *conn = __real_conn_create(hub, peer, direction, id);

	if (!conn || !peer)
		return conn;
	START(conn->messages, origins.lead);
	if (direction == DIRECTION_SEND) {
		START(conn->sender.advertised, origins.lead);
		return conn;
	}
	START(conn->receiver.told, origins.lead);
	for_each_rail (rail, &hub->station)
		START(conn->receiver.gpu_writes[rail->index], SHORT_LEAD);
	return conn;
}

void __wrap_conn_close(struct conn *conn, enum failure told)
{
	if (origins.bits && pool_tag(conn)->generation == boundary_generation())
		origins_note_crossing(COUNTER_REFERENCES);
	if (conn->partner)
		NOTE(COUNTER_BUFFERS, conn->messages, origins.lead);
	if (conn->partner && conn->direction == DIRECTION_RECV)
		NOTE(COUNTER_GPU_WRITES, conn->receiver.gpu_writes[0], SHORT_LEAD);
	__real_conn_close(conn, told);
}
