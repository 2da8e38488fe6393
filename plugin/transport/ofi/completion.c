/* Reading completions and errors, which are passed on in the provider's own words. */
#include <errno.h>
#include <stdlib.h>

#include "plugin/transport/ofi/iface.h"
#include "plugin/util/clock.h"

enum { COMPLETION_BATCH = 32, EVENTS_AT_ONCE = 64, VENDOR_TEXT_BYTES = 512 };

/* A peer's write has a context of ours only if it has used up a zero-byte receive. */
static struct iface_op *op_of(const struct ofi_iface *iface, void *context, uint64_t flags)
{
	return flags & FI_REMOTE_WRITE && !iface->empty_receive_memory ? NULL : context;
}

void ofi_finish(struct ofi_iface *iface, struct iface_op *op, bool ok)
{
	list_remove(&op->link);
	if (op->kind == OP_WRITE)
		iface->base.handlers->write_done(iface->base.owner, op, ok);
	else if (op->kind == OP_READ)
		iface->base.handlers->read_done(iface->base.owner, op, ok);
	else if (op->kind == OP_EMPTY_RECEIVE)
		list_append(&iface->empty_receives, &op->link);
	else
		list_append(op->kind == OP_SEND ? &iface->idle : &iface->unposted, &op->link);
}

/* The provider owns an entry's err_data, which lasts until the next read. */
static void report_completion(struct ofi_iface *iface, const struct fi_cq_err_entry *entry,
			      const struct iface_op *op)
{
	static const char *const operations[] = {[OP_RECEIVE] = "receive",
						 [OP_SEND] = "send",
						 [OP_WRITE] = "write",
						 [OP_READ] = "read",
						 [OP_EMPTY_RECEIVE] = "receive"};
	char buffer[VENDOR_TEXT_BYTES] = "";
	struct iface_error error = {
		operations[entry->flags & FI_REMOTE_WRITE ? OP_EMPTY_RECEIVE : OP_SEND], entry->err,
		entry->prov_errno, NULL};

	if (op)
		error.operation = operations[op->kind];
	if (entry->prov_errno)
		error.vendor_text = fi_cq_strerror(iface->completions, entry->prov_errno,
						   entry->err_data, buffer, sizeof(buffer));
	iface->base.handlers->failed(iface->base.owner, &error);
}

/*
 * Returns -FI_EAGAIN if no error is next in the queue. An injected send, or a peer's write, fails
 * with no context.
 */
static int take_error(struct ofi_iface *iface)
{
	struct fi_cq_err_entry entry = {0};
	ssize_t count = fi_cq_readerr(iface->completions, &entry, 0);

	if (count != 1)
		return count ? (int)count : -FI_EAGAIN;

	struct iface_op *op = op_of(iface, entry.op_context, entry.flags);

	if (entry.err == FI_ETRUNC)
		iface->base.counters->dropped_messages++;
	else if (!iface->renewing)
		iface->base.counters->errors++;
	/* A cancellation follows from a close, and says nothing of its cause. */
	if (entry.err != FI_ETRUNC && entry.err != FI_ECANCELED && (op || !iface->renewing))
		report_completion(iface, &entry, op);
	if (op && op->kind == OP_SEND && entry.prov_errno &&
	    entry.prov_errno == iface->quirks->refusal_code)
		presence_note_refusal(iface, owner_of(op, struct buffer, op)->to);
	if (op)
		ofi_finish(iface, op, false);
	return 0;
}

static void handle_completion(struct ofi_iface *iface, const struct fi_cq_data_entry *entry)
{
	struct iface_op *op = op_of(iface, entry->op_context, entry->flags);

	if (entry->flags & FI_REMOTE_WRITE)
		iface->base.handlers->write_received(iface->base.owner, (uint32_t)entry->data);
	if (!op)
		return;
	if (op->kind == OP_RECEIVE)
		iface->base.handlers->message(iface->base.owner,
					      owner_of(op, struct buffer, op)->bytes,
					      MIN(entry->len, MESSAGE_BYTES_MAX));
	ofi_finish(iface, op, true);
}

/* A renewal must not take this for an empty queue, which may still name its operations. */
static unsigned note_failed_read(struct ofi_iface *iface)
{
	iface->base.counters->errors++;
	return iface->renewing;
}

unsigned ofi_poll(struct iface *base)
{
	struct ofi_iface *iface = ofi_iface(base);
	struct fi_cq_data_entry entries[COMPLETION_BATCH];

	/* Here rather than on arrival, where it would delay the caller's reply. */
	if (!list_empty(&iface->unposted))
		ofi_post_receives(iface);
	if (!list_empty(&iface->empty_receives))
		ofi_post_empty_receives(iface);

	/* 1.17 loses a socket that ends before its first request, if errno still says EAGAIN. */
	if (iface->base.nic->interface)
		errno = 0;

	ssize_t count = fi_cq_read(iface->completions, entries, COMPLETION_BATCH);

	if (count == -FI_EAVAIL)
		return take_error(iface) ? note_failed_read(iface) : 1;
	if (count < 0 && count != -FI_EAGAIN)
		return note_failed_read(iface);
	for (ssize_t i = 0; i < count; i++)
		handle_completion(iface, &entries[i]);
	if (count <= 0)
		return 0;
	if (iface->quirks->holds_error_open && !take_error(iface))
		count++;
	return (unsigned)count;
}

void ofi_poll_events(struct iface *base)
{
	struct ofi_iface *iface = ofi_iface(base);

	presence_expire(iface, clock_coarse());
	for (int i = 0; iface->events && i < EVENTS_AT_ONCE; i++) {
		struct fi_eq_err_entry entry = {0};
		char buffer[VENDOR_TEXT_BYTES] = "";

		if (fi_eq_readerr(iface->events, &entry, 0) <= 0)
			return;

		/* An event queue knows no provider's codes. */
		const char *text = fi_cq_strerror(iface->completions, entry.prov_errno, NULL,
						  buffer, sizeof(buffer));

		ofi_report(iface, (struct iface_error){"endpoint", abs(entry.err), entry.prov_errno,
						       text});
	}
}
