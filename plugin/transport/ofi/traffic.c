/* A lane's data path: posts and completions. */
#include <errno.h>
#include <rdma/fi_rma.h>

#include "plugin/transport/ofi/lane_parts.h"
#include "plugin/util/inlining.h"

enum { COMPLETION_BATCH = 32 };

static bool accepted(struct lane *lane, const char *operation, ssize_t result)
{
	if (result == -FI_EAGAIN)
		lane->counters->backpressure++;
	else if (result)
		lane_report(lane, operation, (int)result, NULL);
	return result == 0;
}

static bool posted(struct lane *lane, enum endpoint role, destination to, ssize_t result)
{
	if (lane->dialler)
		dialler_note(lane->dialler, role, to, result);
	return accepted(lane, role == ENDPOINT_WRITER ? "write" : "send", result);
}

/* What that endpoint calls a destination. */
static bool find_address(struct lane *lane, enum endpoint role, destination to, fi_addr_t *address)
{
	struct own_vector *own = lane->endpoints[role].parts.own_vector;

	if (own)
		to = vector_translate(lane, own, to);
	*address = to - 1;
	return to;
}

/* NULL if nothing can be posted there now. */
static struct fid_ep *endpoint(struct lane *lane, enum endpoint role, destination to,
			       fi_addr_t *address)
{
	if (lane->dialler && !dialler_allows(lane->dialler, role, to))
		return NULL;
	if (!lane->endpoints[role].parts.ep)
		lane_need_endpoint(lane, role);
	return find_address(lane, role, to, address) ? lane->endpoints[role].parts.ep : NULL;
}

void lane_post_receives(struct lane *lane)
{
	struct fid_ep *ep = lane->endpoints[ENDPOINT_MESSAGES].parts.ep;

	list_for_each (buffer, &lane->unposted, struct buffer, op.link) {
		if (!accepted(lane, "receive",
			      fi_recv(ep, buffer->bytes, lane->message_limit, buffer->descriptor,
				      FI_ADDR_UNSPEC, &buffer->op)))
			return;
		list_remove(&buffer->op.link);
	}
}

/* Not while renewing, which takes all that the target holds to be the old one's. */
static void post_catchers(struct lane *lane)
{
	struct fid_ep *ep = lane->renewing ? NULL : lane->endpoints[ENDPOINT_TARGET].parts.ep;

	/* EFA wants registered memory even for no bytes. */
	list_for_each (op, &lane->catchers, struct lane_op, link) {
		if (!ep || !accepted(lane, "receive",
				     fi_recv(ep, lane->scrap->bytes, 0, lane->scrap->descriptor,
					     FI_ADDR_UNSPEC, op)))
			return;
		list_remove(&op->link);
		list_append(&lane->endpoints[ENDPOINT_TARGET].pending, &op->link);
	}
}

bool lane_send(struct lane *lane, enum endpoint role, destination to, const void *bytes,
	       size_t size)
{
	/* `shm` has no connections to dial afresh, and crashes on word from a closed endpoint. */
	if (lane->nic->provider->kind == PROVIDER_LOCAL)
		role = ENDPOINT_MESSAGES;

	fi_addr_t address;
	struct fid_ep *ep = endpoint(lane, role, to, &address);

	if (!ep)
		return false;
	if (size <= lane->inject_bytes)
		return posted(lane, role, to, fi_inject(ep, bytes, size, address));
	if (list_empty(&lane->idle) && lane_add_buffers(lane, &lane->idle, OP_SEND))
		return false;

	/* The last one used is the likeliest to be in the cache. */
	struct buffer *buffer = owner_of(lane->idle.previous, struct buffer, op.link);

	memcpy(buffer->bytes, bytes, size);
	if (!posted(lane, role, to,
		    fi_send(ep, buffer->bytes, size, buffer->descriptor, address, &buffer->op)))
		return false;
	list_remove(&buffer->op.link);
	list_append(&lane->endpoints[role].pending, &buffer->op.link);
	return true;
}

bool lane_write(struct lane *lane, const struct lane_write *write, struct lane_op *op)
{
	fi_addr_t address;
	struct fid_ep *ep = endpoint(lane, ENDPOINT_WRITER, write->to, &address);

	if (!ep || !posted(lane, ENDPOINT_WRITER, write->to,
			   fi_writedata(ep, write->from, write->size, write->memory->descriptor,
					write->data, address, write->address, write->key, op)))
		return false;
	op->kind = OP_WRITE;
	list_append(&lane->endpoints[ENDPOINT_WRITER].pending, &op->link);
	return true;
}

static destination find_own_target(struct lane *lane)
{
	struct address writer, target;

	if (lane_address(lane, ENDPOINT_WRITER, &writer) ||
	    lane_address(lane, ENDPOINT_TARGET, &target))
		return 0;
	if (lane->nic->quirks.must_know_writer && !lane_resolve(lane, &writer))
		return 0;
	return lane_resolve(lane, &target);
}

bool lane_read_back(struct lane *lane, const struct lane_memory *memory, const void *at,
		    struct lane_op *op)
{
	fi_addr_t address;

	if (!lane->own_target)
		lane->own_target = find_own_target(lane);
	if (!lane->own_target || !find_address(lane, ENDPOINT_WRITER, lane->own_target, &address) ||
	    !accepted(lane, "read",
		      fi_read(lane->endpoints[ENDPOINT_WRITER].parts.ep, lane->scrap->bytes, 1,
			      lane->scrap->descriptor, address,
			      nic_remote_address(lane->nic, memory->range->base, at), memory->key,
			      op)))
		return false;
	op->kind = OP_READ;
	list_append(&lane->endpoints[ENDPOINT_WRITER].pending, &op->link);
	return true;
}

void lane_finish(struct lane *lane, struct lane_op *op, bool ok)
{
	list_remove(&op->link);
	if (op->kind == OP_WRITE)
		lane->handlers->written(lane->owner, op, ok);
	else if (op->kind == OP_READ)
		lane->handlers->read(lane->owner, op, ok);
	else if (op->kind == OP_CATCH)
		list_append(&lane->catchers, &op->link);
	else
		list_append(op->kind == OP_SEND ? &lane->idle : &lane->unposted, &op->link);
}

static void handle_completion(struct lane *lane, const struct fi_cq_data_entry *entry)
{
	struct lane_op *op = lane_op_of(lane, entry->op_context, entry->flags);

	if (entry->flags & FI_REMOTE_WRITE)
		lane->handlers->landed(lane->owner, (uint32_t)entry->data);
	if (!op)
		return;
	if (op->kind == OP_RECEIVE)
		lane->handlers->message(lane->owner, owner_of(op, struct buffer, op)->bytes,
					MIN(entry->len, MESSAGE_BYTES_MAX));
	lane_finish(lane, op, true);
}

/* A renewal must not take this for an empty queue: what is left there names operations that it
 * ends. */
static unsigned note_failed_read(struct lane *lane)
{
	lane->counters->errors++;
	return lane->renewing;
}

ON_POLL_PATH unsigned lane_poll(struct lane *lane)
{
	struct fi_cq_data_entry entries[COMPLETION_BATCH];

	/* Here rather than on arrival, where it would delay the caller's reply. */
	if (!list_empty(&lane->unposted))
		lane_post_receives(lane);
	if (!list_empty(&lane->catchers))
		post_catchers(lane);

	/* 1.17 loses a socket that ends before its first request, if errno still says EAGAIN. */
	if (lane->nic->interface)
		errno = 0;

	ssize_t count = fi_cq_read(lane->completions, entries, COMPLETION_BATCH);

	if (count == -FI_EAVAIL)
		return lane_take_error(lane) ? note_failed_read(lane) : 1;
	if (count < 0 && count != -FI_EAGAIN)
		return note_failed_read(lane);
	for (ssize_t i = 0; i < count; i++)
		handle_completion(lane, &entries[i]);
	if (count <= 0)
		return 0;
	if (lane->nic->quirks.holds_error_open && !lane_take_error(lane))
		count++;
	return (unsigned)count;
}
