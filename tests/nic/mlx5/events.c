#include "tests/nic/mlx5/events.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/nic/mlx5/mlx5.h"

enum { ACK_PATIENCE_MS = 10000 };

/* tests/production/nic.py writes these too. */
struct record {
	uint32_t type;
	uint32_t qp_number, qp_serial; /* 0 for an event of the port or the device */
};

struct path {
	char text[PATH_MAX];
};

static struct path fifo_path(const struct nic *nic, uint32_t context)
{
	struct path path;

	nic_path(&nic->gid, path.text);

	size_t length = strlen(path.text);

	snprintf(path.text + length, sizeof(path.text) - length, ".events.%u", context);
	return path;
}

void events_open(struct ibv_context *context)
{
	const struct nic *nic = nic_of(context);
	struct path path = fifo_path(nic, *context_serial(context) = ++card_of(nic)->serials);

	context->async_fd = mkfifo(path.text, 0600) ? -1 : open(path.text, O_RDWR | O_CLOEXEC);
	if (context->async_fd < 0)
		fatal("cannot make a queue of events: %s", strerror(errno));
}

void events_close(const struct ibv_context *context)
{
	unlink(fifo_path(nic_of(context), *context_serial(context)).text);
}

void events_raise(const struct nic *nic, const struct card_qp *qp, enum ibv_event_type type)
{
	struct record record = {type, card_qp_number(nic, qp), qp->serial};
	/* For reading too, so that the owner's death cannot raise SIGPIPE here. */
	int fd = open(fifo_path(nic, qp->context).text, O_RDWR | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return;
	if (write(fd, &record, sizeof(record)) < 0)
		fatal("thousands of asynchronous events have not been read");
	close(fd);
}

/* The kernel withdraws the unread events of a queue pair that is destroyed. */
static struct ibv_qp *hold_pair(const struct nic *nic, const struct record *record)
{
	process_lock();

	struct pair *pair = pair_find(nic, record->qp_number);

	if (pair && pair->shared->serial != record->qp_serial)
		pair = NULL;
	if (pair)
		pair->unacknowledged_events++;
	process_unlock();
	return pair ? &pair->verbs : NULL;
}

int mlx5_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct record record;

	while (read(context->async_fd, &record, sizeof(record)) == sizeof(record)) {
		*event = (struct ibv_async_event){.event_type = record.type, .element.port_num = 1};
		if (record.qp_number)
			event->element.qp = hold_pair(nic_of(context), &record);
		if (!record.qp_number || event->element.qp)
			return 0;
	}
	return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	if (event->event_type != IBV_EVENT_QP_ACCESS_ERR &&
	    event->event_type != IBV_EVENT_COMM_EST &&
	    event->event_type != IBV_EVENT_QP_LAST_WQE_REACHED)
		return;
	process_lock();
	pair_of(event->element.qp)->unacknowledged_events--;
	process_unlock();
}

void events_wait_for_acks(const struct pair *pair)
{
	for (int waited_ms = 0; pair->unacknowledged_events; waited_ms++) {
		if (waited_ms == ACK_PATIENCE_MS)
			fatal("ibv_destroy_qp waits for ever for an event to be acknowledged");
		process_unlock();
		usleep(1000);
		process_lock();
	}
}
