#include "plugin/transfer/request.h"

#include "plugin/util/inlining.h"

void request_free(struct request *request)
{
	struct conn *conn = request->conn;

	list_remove(&request->link);
	conn->request_count--;
	conn->hub->counters->requests_in_flight--;
	pool_put(&conn->hub->requests, request);
}

/*
 * An eager send has been copied already. It is held back for one transmit all the same, so that
 * its first test sends it, together with all else that was posted since the last poll.
 */
static bool is_done(const struct request *request)
{
	if (request->eager)
		return request->queued_in != request->conn->hub->station.transmits;
	return !request->parts;
}

static void poll_for(const struct request *request)
{
	struct hub *hub = request->conn->hub;

	hub_note_caller(hub);
	hub_poll(hub, false);
	/*
	 * A caller that has more pending will poll again at once, and post a receive first. Word
	 * of what has just landed can then share a packet with that one's advertisement.
	 */
	if (!is_done(request) || !request->conn->unfinished)
		station_transmit(&hub->station);
}

ON_POLL_PATH enum nccl_result request_test(struct request *request, int *done, int *sizes)
{
	struct conn *conn = request->conn;

	if (request->eager && !is_done(request))
		station_transmit(&conn->hub->station);
	else if (!is_done(request))
		poll_for(request);
	conn->called_at = conn_now(conn);
	*done = is_done(request);
	if (!*done)
		return conn_error(conn);
	for (unsigned i = 0; sizes && i < request->count; i++)
		sizes[i] = (int)request->sizes[i];
	request_free(request);
	return NCCL_OK;
}

void conn_trace(const struct conn *conn, enum request_stage stage, struct request_event event)
{
	event.comm = conn->hub->station.comm;
	event.conn = conn->id;
	event.rail = event.rail ? event.rail : "";
	event.direction = (uint8_t)conn->direction;
	event.stage = (uint8_t)stage;
	observe_request(&event);
}
