/* Completion queues. */
#include "tests/sim/provider/parts.h"

enum { BATCH_MOST = 32 };

struct completion {
	struct list link;
	struct fi_cq_err_entry entry;
};

void queue_add(struct queue *queue, struct fi_cq_err_entry entry)
{
	list_append(&queue->completions, &NEW(struct completion, .entry = entry)->link);
	if (queue->domain->adapter->poller)
		alarm_hasten(queue->domain->adapter->poller,
			     draw_scale(NS_PER_US, 200 * NS_PER_US));
}

/* Takes the oldest, for as long as they are of the kind that is asked for. */
static size_t take(struct queue *queue, bool failed, struct fi_cq_err_entry *entries, size_t room)
{
	size_t count = 0;

	list_for_each (completion, &queue->completions, struct completion, link) {
		if (count == room || (completion->entry.err != 0) != failed)
			break;
		entries[count++] = completion->entry;
		list_remove(&completion->link);
		free(completion);
	}
	return count;
}

static ssize_t read_completions(struct fid_cq *fid, void *buffer, size_t room)
{
	SERIALIZE();
	struct queue *queue = (struct queue *)fid;
	struct fi_cq_data_entry *entries = buffer;
	struct fi_cq_err_entry taken[BATCH_MOST];

	if (list_empty(&queue->completions) || !room)
		return -FI_EAGAIN;
	/* A read that fails with nothing to give is no different, so only these are counted. */
	if (call_fails(queue->domain->adapter, "fi_cq_read"))
		return -FI_EIO;
	room = MIN(room, BATCH_MOST);

	size_t count = take(queue, false, taken, one_in(4) ? 1 + draw_below(room) : room);

	for (size_t i = 0; i < count; i++)
		entries[i] = (struct fi_cq_data_entry){taken[i].op_context, taken[i].flags,
						       taken[i].len, NULL, taken[i].data};
	return count ? (ssize_t)count : -FI_EAVAIL;
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, UNUSED uint64_t flags)
{
	SERIALIZE();
	struct queue *queue = (struct queue *)fid;

	if (call_fails(queue->domain->adapter, "fi_cq_readerr"))
		return -FI_EIO;
	return take(queue, true, entry, 1) ? 1 : -FI_EAGAIN;
}

static int close_queue(struct fid *fid)
{
	SERIALIZE();
	struct queue *queue = (struct queue *)fid;

	require(list_empty(&queue->domain->endpoints), INVARIANT_API,
		"a completion queue is closed before its endpoints");
	list_for_each (completion, &queue->completions, struct completion, link)
		free(completion);
	queue->domain->queues_and_vectors--;
	free(queue);
	return 0;
}

int queue_open(struct fid_domain *fid, struct fi_cq_attr *attributes, struct fid_cq **opened,
	       UNUSED void *context)
{
	SERIALIZE();
	static struct fi_ops ops = {.close = close_queue};
	static struct fi_ops_cq calls = {.read = read_completions, .readerr = read_error};
	struct domain *domain = (struct domain *)fid;

	require(attributes->format == FI_CQ_FORMAT_DATA, INVARIANT_API,
		"the simulation has only FI_CQ_FORMAT_DATA");
	if (call_fails(domain->adapter, "fi_cq_open"))
		return -FI_ENOMEM;

	struct queue *queue =
		NEW(struct queue, .fid = {{FI_CLASS_CQ, NULL, &ops}, &calls}, .domain = domain);

	list_init(&queue->completions);
	domain->queues_and_vectors++;
	*opened = &queue->fid;
	return 0;
}
