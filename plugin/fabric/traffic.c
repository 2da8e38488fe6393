/* A lane's data path: posts and completions. */
#include <rdma/fi_rma.h>

#include "plugin/fabric/lane_parts.h"

enum { COMPLETION_BATCH = 32 };

static bool accepted(struct lane *lane, ssize_t result)
{
	if (result == -FI_EAGAIN)
		lane->counters->backpressure++;
	else if (result)
		lane->counters->errors++;
	return result == 0;
}

static struct fid_ep *endpoint(struct lane *lane, enum endpoint role)
{
	if (!lane->endpoints[role].ep)
		lane_need_endpoint(lane, role);
	return lane->endpoints[role].ep;
}

void lane_post_receives(struct lane *lane)
{
	struct fid_ep *ep = lane->endpoints[ENDPOINT_MESSAGES].ep;

	list_for_each (buffer, &lane->unposted, struct buffer, op.link) {
		if (!accepted(lane, fi_recv(ep, buffer->bytes, sizeof(buffer->bytes),
					    buffer->descriptor, FI_ADDR_UNSPEC, &buffer->op)))
			return;
		list_remove(&buffer->op.link);
	}
}

bool lane_send(struct lane *lane, enum endpoint role, destination to, const void *bytes,
	       size_t size)
{
	/* `shm` has no connections to dial afresh, and crashes on word from a closed endpoint. */
	if (lane->nic->provider->kind == PROVIDER_LOCAL)
		role = ENDPOINT_MESSAGES;

	struct fid_ep *ep = endpoint(lane, role);

	if (!ep)
		return false;
	if (size <= lane->inject_bytes)
		return accepted(lane, fi_inject(ep, bytes, size, to - 1));
	if (list_empty(&lane->idle) && lane_add_buffers(lane, &lane->idle, OP_SEND))
		return false;

	/* The last one used is the likeliest to be in the cache. */
	struct buffer *buffer = owner_of(lane->idle.previous, struct buffer, op.link);

	memcpy(buffer->bytes, bytes, size);
	if (!accepted(lane,
		      fi_send(ep, buffer->bytes, size, buffer->descriptor, to - 1, &buffer->op)))
		return false;
	list_remove(&buffer->op.link);
	list_append(&lane->endpoints[role].pending, &buffer->op.link);
	return true;
}

bool lane_write(struct lane *lane, const struct lane_write *write, struct lane_op *op)
{
	struct fid_ep *ep = endpoint(lane, ENDPOINT_WRITER);

	if (!ep || !accepted(lane, fi_writedata(ep, write->from, write->size, write->descriptor,
						write->data, write->to - 1, write->address,
						write->key, op)))
		return false;
	op->kind = OP_WRITE;
	list_append(&lane->endpoints[ENDPOINT_WRITER].pending, &op->link);
	return true;
}

void lane_finish(struct lane *lane, struct lane_op *op, bool ok)
{
	list_remove(&op->link);
	if (op->kind == OP_WRITE)
		lane->handlers->written(lane->owner, op, ok);
	else
		list_append(op->kind == OP_SEND ? &lane->idle : &lane->unposted, &op->link);
}

static void handle_completion(struct lane *lane, const struct fi_cq_data_entry *entry)
{
	struct lane_op *op = entry->op_context;

	if (entry->flags & FI_REMOTE_WRITE) {
		lane->handlers->landed(lane->owner, (uint32_t)entry->data);
		return;
	}
	if (!op)
		return;
	if (op->kind == OP_RECEIVE)
		lane->handlers->message(lane->owner, owner_of(op, struct buffer, op)->bytes,
					MIN(entry->len, MESSAGE_BYTES_MAX));
	lane_finish(lane, op, true);
}

/* An injected send, or a peer's write, fails with no context. */
static unsigned handle_error(struct lane *lane)
{
	struct fi_cq_err_entry entry = {0};

	if (fi_cq_readerr(lane->completions, &entry, 0) != 1)
		return 0;
	if (entry.err == FI_ETRUNC)
		lane->counters->dropped_messages++;
	else if (!lane->renewing)
		lane->counters->errors++;
	if (entry.op_context && !(entry.flags & FI_REMOTE_WRITE))
		lane_finish(lane, entry.op_context, false);
	return 1;
}

unsigned lane_poll(struct lane *lane)
{
	struct fi_cq_data_entry entries[COMPLETION_BATCH];

	/* Here rather than on arrival, where it would delay the caller's reply. */
	if (!list_empty(&lane->unposted))
		lane_post_receives(lane);

	ssize_t count = fi_cq_read(lane->completions, entries, COMPLETION_BATCH);

	if (count == -FI_EAVAIL)
		return handle_error(lane);
	for (ssize_t i = 0; i < count; i++)
		handle_completion(lane, &entries[i]);
	return count > 0 ? (unsigned)count : 0;
}
