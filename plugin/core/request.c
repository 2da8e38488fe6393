/* The end of a send, which the acks of its stripes and of its control messages bring about. */
#include "plugin/core/request.h"

void send_release_memory(struct request *request)
{
	if (!request->cts)
		return;
	request->registration->uses--;
	pool_put(&request->conn->worker->cts, request->cts);
	request->cts = NULL;
}

void send_finish_part(struct request *request)
{
	struct conn *conn = request->conn;
	uint32_t size = request->sizes[0];

	assert(request->parts && conn->unfinished);
	conn->progress_at = conn_now(conn);
	if (--request->parts)
		return;
	comm_count(conn->comm, sent_bytes, size);
	comm_count(conn->comm, sent_messages, 1);
	comm_count(conn->comm, message_size.buckets[histogram_bucket(MESSAGE_SIZE_FIRST, size)], 1);
	comm_count(conn->comm, message_size.sum, size);
	CONN_TRACE(conn, REQUEST_DONE, .bytes = size, .request = request->number,
		   .buffer = request->buffer, .tag = request->tag);
	send_release_memory(request);
	conn->unfinished--;
	conn->binding->messages++;
	sender_update_phase(conn);
}
