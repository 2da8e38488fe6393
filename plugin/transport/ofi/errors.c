/* Takes a provider's errors from its queues, and passes them on in its own words. */
#include <stdlib.h>

#include "plugin/transport/ofi/lane_parts.h"

enum { EVENTS_AT_ONCE = 64, VENDOR_TEXT_BYTES = 512 };

void lane_report(struct lane *lane, const char *operation, int error, const char *explanation)
{
	lane->counters->errors++;
	lane->handlers->failed(lane->owner,
			       &(struct lane_error){operation, -error, 0, explanation});
}

/* The provider owns an entry's err_data, which lasts until the next read. */
static void report_completion(struct lane *lane, const struct fi_cq_err_entry *entry,
			      const struct lane_op *op)
{
	static const char *const operations[] = {[OP_RECEIVE] = "receive",
						 [OP_SEND] = "send",
						 [OP_WRITE] = "write",
						 [OP_READ] = "read",
						 [OP_CATCH] = "receive"};
	char buffer[VENDOR_TEXT_BYTES] = "";
	struct lane_error error = {operations[entry->flags & FI_REMOTE_WRITE ? OP_CATCH : OP_SEND],
				   entry->err, entry->prov_errno, NULL};

	if (op)
		error.operation = operations[op->kind];
	if (entry->prov_errno)
		error.vendor_text = fi_cq_strerror(lane->completions, entry->prov_errno,
						   entry->err_data, buffer, sizeof(buffer));
	lane->handlers->failed(lane->owner, &error);
}

/* An injected send, or a peer's write, fails with no context. */
int lane_take_error(struct lane *lane)
{
	struct fi_cq_err_entry entry = {0};
	ssize_t count = fi_cq_readerr(lane->completions, &entry, 0);

	if (count != 1)
		return count ? (int)count : -FI_EAGAIN;

	struct lane_op *op = lane_op_of(lane, entry.op_context, entry.flags);

	if (entry.err == FI_ETRUNC)
		lane->counters->dropped_messages++;
	else if (!lane->renewing)
		lane->counters->errors++;
	/* A cancellation follows from a close, and says nothing of its cause. */
	if (entry.err != FI_ETRUNC && entry.err != FI_ECANCELED && (op || !lane->renewing))
		report_completion(lane, &entry, op);
	/* The entry does not say whose connection it was. */
	for (int role = 0; role < ENDPOINT_COUNT && !lane->renewing; role++)
		dialler_doubt(lane->dialler, (enum endpoint)role);
	if (op)
		lane_finish(lane, op, false);
	return 0;
}

void lane_poll_events(struct lane *lane)
{
	for (int i = 0; lane->events && i < EVENTS_AT_ONCE; i++) {
		struct fi_eq_err_entry entry = {0};
		char buffer[VENDOR_TEXT_BYTES] = "";

		if (fi_eq_readerr(lane->events, &entry, 0) <= 0)
			return;

		/* An event queue knows no provider's codes. */
		const char *text = fi_cq_strerror(lane->completions, entry.prov_errno, NULL, buffer,
						  sizeof(buffer));

		lane->counters->errors++;
		lane->handlers->failed(lane->owner, &(struct lane_error){"endpoint", abs(entry.err),
									 entry.prov_errno, text});
	}
}
