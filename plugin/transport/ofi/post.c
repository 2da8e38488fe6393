/* Posting sends, receives, writes and reads. */
#include <rdma/fi_rma.h>

#include "plugin/transport/ofi/iface.h"

static bool accepted(struct ofi_iface *iface, const char *operation, ssize_t result)
{
	if (result == -FI_EAGAIN)
		iface->base.counters->backpressure++;
	else if (result)
		ofi_report(iface, (struct iface_error){operation, .error = (int)-result});
	return result == 0;
}

/* What that endpoint calls a destination. */
static bool find_address(struct ofi_iface *iface, enum endpoint role, destination to,
			 fi_addr_t *address)
{
	struct own_vector *own = iface->endpoints[role].parts.own_vector;

	if (own)
		to = vector_translate(iface, own, to);
	*address = to - 1;
	return to;
}

/* NULL if nothing can be posted there now. */
static struct fid_ep *endpoint(struct ofi_iface *iface, enum endpoint role, destination to,
			       fi_addr_t *address)
{
	if (!iface->endpoints[role].parts.ep)
		ofi_need_endpoint(iface, role);
	return find_address(iface, role, to, address) ? iface->endpoints[role].parts.ep : NULL;
}

void ofi_post_receives(struct ofi_iface *iface)
{
	struct fid_ep *ep = iface->endpoints[ENDPOINT_PRIMARY].parts.ep;

	list_for_each (buffer, &iface->unposted, struct buffer, op.link) {
		if (!ep || !accepted(iface, "receive",
				     fi_recv(ep, buffer->bytes, iface->base.message_limit,
					     buffer->descriptor, FI_ADDR_UNSPEC, &buffer->op)))
			return;
		list_remove(&buffer->op.link);
		list_append(&iface->receiving, &buffer->op.link);
	}
}

/* Not while renewing, which takes all that the target holds to be the old one's. */
void ofi_post_empty_receives(struct ofi_iface *iface)
{
	struct fid_ep *ep = iface->renewing ? NULL : iface->endpoints[ENDPOINT_TARGET].parts.ep;

	/* EFA wants registered memory even for no bytes. */
	list_for_each (op, &iface->empty_receives, struct iface_op, link) {
		if (!ep || !accepted(iface, "receive",
				     fi_recv(ep, iface->scrap->bytes, 0, iface->scrap->descriptor,
					     FI_ADDR_UNSPEC, op)))
			return;
		list_remove(&op->link);
		list_append(&iface->endpoints[ENDPOINT_TARGET].pending, &op->link);
	}
}

bool ofi_send(struct iface *base, enum endpoint role, destination to, const void *bytes,
	      size_t size)
{
	struct ofi_iface *iface = ofi_iface(base);

	/* `shm` has no connections to dial afresh, and crashes on word from a closed endpoint. */
	if (iface->base.nic->provider->kind == PROVIDER_LOCAL)
		role = ENDPOINT_PRIMARY;

	fi_addr_t address;
	struct fid_ep *ep = endpoint(iface, role, to, &address);

	if (!ep)
		return false;
	if (size <= iface->inject_bytes)
		return accepted(iface, "send", fi_inject(ep, bytes, size, address));
	if (list_empty(&iface->idle) && ofi_add_buffers(iface, &iface->idle, OP_SEND))
		return false;

	/* The last one used is the likeliest to be in the cache. */
	struct buffer *buffer = owner_of(iface->idle.previous, struct buffer, op.link);

	memcpy(buffer->bytes, bytes, size);
	buffer->to = to;
	if (!accepted(iface, "send",
		      fi_send(ep, buffer->bytes, size, buffer->descriptor, address, &buffer->op)))
		return false;
	list_remove(&buffer->op.link);
	list_append(&iface->endpoints[role].pending, &buffer->op.link);
	return true;
}

bool ofi_write(struct iface *base, const struct iface_write *write, struct iface_op *op)
{
	struct ofi_iface *iface = ofi_iface(base);
	fi_addr_t address;
	struct fid_ep *ep = endpoint(iface, ENDPOINT_WRITER, write->to, &address);

	if (!ep ||
	    !accepted(iface, "write",
		      fi_writedata(ep, write->from, write->size, write->memory->descriptor,
				   write->immediate, address, write->address, write->key, op)))
		return false;
	op->kind = OP_WRITE;
	list_append(&iface->endpoints[ENDPOINT_WRITER].pending, &op->link);
	return true;
}

static destination find_own_target(struct ofi_iface *iface)
{
	struct address writer, target;

	if (ofi_address(&iface->base, ENDPOINT_WRITER, &writer) ||
	    ofi_address(&iface->base, ENDPOINT_TARGET, &target))
		return 0;
	if (iface->base.nic->caps.must_know_writer && !ofi_resolve(&iface->base, &writer))
		return 0;
	return ofi_resolve(&iface->base, &target);
}

bool ofi_read_back(struct iface *base, const struct iface_memory *memory, const void *at,
		   struct iface_op *op)
{
	struct ofi_iface *iface = ofi_iface(base);
	fi_addr_t address;

	if (!iface->own_target)
		iface->own_target = find_own_target(iface);
	if (!iface->own_target ||
	    !find_address(iface, ENDPOINT_WRITER, iface->own_target, &address) ||
	    !accepted(iface, "read",
		      fi_read(iface->endpoints[ENDPOINT_WRITER].parts.ep, iface->scrap->bytes, 1,
			      iface->scrap->descriptor, address,
			      nic_remote_address(iface->base.nic, memory->range->base, at),
			      memory->key, op)))
		return false;
	op->kind = OP_READ;
	list_append(&iface->endpoints[ENDPOINT_WRITER].pending, &op->link);
	return true;
}
