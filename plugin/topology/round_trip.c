#include "plugin/topology/round_trip.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugin/util/random.h"

/* Patience is counted in polls, so that a process which is stopped or starved uses none up. */
enum { POLLS_MAX = 500, POLL_PAUSE_US = 1000 };

enum { PATTERN_WORDS = 512 };

#define CHECK_THE_BUS \
	" Check that the IOMMU and PCIe ACS let this NIC reach that GPU, and that the CPU " \
	"carries " \
	"peer-to-peer traffic between them (`nvidia-smi topo -m` shows the way)."

/* On pages of their own, since an older kernel keeps registered pages from a fork's child. */
struct patterns {
	uint64_t sent[PATTERN_WORDS], returned[PATTERN_WORDS];
};

struct buffer {
	struct memory_range range;
	struct iface_memory memory;
};

struct loopback {
	struct round_trip *trip;
	const struct transport *transport;
	struct iface *iface;
	struct rail_counters counters; /* of no rail, and never read */
	destination target;
	struct buffer host_source, gpu_target, gpu_source, host_target;

	unsigned polls;
	struct iface_op op;
	bool in_flight, arrived, lost;
	int error; /* the first that the NIC has reported */
};

static void on_message(void *owner, const void *bytes, size_t size)
{
	(void)owner, (void)bytes, (void)size;
}

static void on_arrival(void *owner, uint32_t immediate)
{
	(void)immediate;
	((struct loopback *)owner)->arrived = true;
}

static void on_done(void *owner, struct iface_op *op, bool ok)
{
	struct loopback *loopback = owner;

	(void)op;
	loopback->in_flight = false;
	loopback->lost |= !ok;
}

static void on_error(void *owner, const struct iface_error *error)
{
	struct loopback *loopback = owner;

	loopback->error = loopback->error ?: error->error;
}

static const struct iface_handlers handlers = {on_message, on_arrival, on_done, on_done, on_error};

static bool explain_call(struct loopback *loopback, const char *doing, int error)
{
	line_add(&loopback->trip->why, "cannot %s: ", doing);
	loopback->transport->explain_error(&loopback->trip->why, loopback->trip->nic, error);
	return false;
}

static int resolve_own(struct loopback *loopback, enum endpoint role, destination *resolved)
{
	struct address address;
	int error = loopback->transport->address(loopback->iface, role, &address);

	if (error)
		return error;
	*resolved = loopback->transport->resolve(loopback->iface, &address);
	return *resolved ? 0 : -EHOSTUNREACH;
}

static bool open_iface(struct loopback *loopback)
{
	const struct nic *nic = loopback->trip->nic;
	struct iface wanted = {nic, &handlers, loopback, &loopback->counters,
			       .traffic_class = NCCL_TRAFFIC_CLASS_UNSET};
	int error = loopback->transport->open(&wanted, &loopback->iface);

	if (!error && nic->caps.must_know_writer)
		error = resolve_own(loopback, ENDPOINT_WRITER, &(destination){0});
	if (!error)
		error = resolve_own(loopback, ENDPOINT_TARGET, &loopback->target);
	return !error || explain_call(loopback, "open endpoints for the test", error);
}

static int add_buffer(struct loopback *loopback, struct buffer *buffer, struct memory_range range,
		      enum memory_use use)
{
	buffer->range = range;
	buffer->range.use = use;
	return loopback->transport->register_memory(loopback->iface, &buffer->range,
						    &buffer->memory);
}

static bool register_host(struct loopback *loopback, struct patterns *patterns)
{
	struct memory_range sent = {(char *)patterns->sent, .size = sizeof(patterns->sent)};
	struct memory_range returned = {(char *)patterns->returned, .size = sent.size};
	int error = add_buffer(loopback, &loopback->host_source, sent, MEMORY_SOURCE);

	error = error ?: add_buffer(loopback, &loopback->host_target, returned, MEMORY_TARGET);
	return !error || explain_call(loopback, "register host memory for the test", error);
}

static bool register_gpu(struct loopback *loopback)
{
	struct round_trip *trip = loopback->trip;
	int error = add_buffer(loopback, &loopback->gpu_target, trip->scratch, MEMORY_TARGET);

	error = error ?: add_buffer(loopback, &loopback->gpu_source, trip->scratch, MEMORY_SOURCE);
	if (!error)
		return true;
	trip->result = REACH_FAILED;
	line_add(&trip->why, "its driver refuses to register it %s: %s." CHECK_THE_BUS,
		 trip->scratch.by_dmabuf ? "as a dmabuf" : "by its address",
		 loopback->transport->error_text(error));
	return false;
}

/* Returns false once there is no more to wait for. */
static bool poll_again(struct loopback *loopback)
{
	if (loopback->lost || loopback->trip->cancelled || ++loopback->polls > POLLS_MAX)
		return false;
	usleep(POLL_PAUSE_US);
	loopback->transport->poll(loopback->iface);
	loopback->transport->poll_events(loopback->iface);
	return true;
}

static bool copy(struct loopback *loopback, const struct buffer *from, const struct buffer *to)
{
	struct iface_write write = {
		.to = loopback->target,
		.from = from->range.base,
		.size = PATTERN_WORDS * sizeof(uint64_t),
		.memory = &from->memory,
		.address = nic_remote_address(loopback->trip->nic, to->range.base, to->range.base),
		.key = to->memory.key,
	};

	loopback->arrived = false;
	while (!loopback->in_flight && poll_again(loopback))
		loopback->in_flight =
			loopback->transport->write(loopback->iface, &write, &loopback->op);
	while ((loopback->in_flight || !loopback->arrived) && poll_again(loopback))
		continue;
	return loopback->arrived && !loopback->in_flight;
}

/* An error about memory will come again. Any other may be the link's. */
static void explain_loss(struct loopback *loopback)
{
	struct round_trip *trip = loopback->trip;
	const char *text =
		loopback->error ? loopback->transport->error_text(-loopback->error) : "no answer";

	line_add(&trip->why, "a test write from the NIC to itself did not complete: %s.", text);
	if (loopback->error == EFAULT || loopback->error == EACCES) {
		trip->result = REACH_FAILED;
		line_add(&trip->why, CHECK_THE_BUS);
	} else {
		line_add(&trip->why, " Check its link.");
	}
}

static void send_round(struct loopback *loopback, struct patterns *patterns)
{
	struct round_trip *trip = loopback->trip;
	uint64_t seed = random_id();

	for (unsigned i = 0; i < PATTERN_WORDS; i++)
		patterns->sent[i] = scramble(seed + i);
	if (!copy(loopback, &loopback->host_source, &loopback->gpu_target) ||
	    !copy(loopback, &loopback->gpu_source, &loopback->host_target)) {
		explain_loss(loopback);
	} else if (memcmp(patterns->sent, patterns->returned, sizeof(patterns->sent)) != 0) {
		trip->result = REACH_FAILED;
		line_add(&trip->why, "a pattern that it wrote there came back changed, although it "
				     "reported no error." CHECK_THE_BUS);
	} else {
		trip->result = REACH_PROVEN;
	}
}

static void close_iface(struct loopback *loopback)
{
	const struct transport *transport = loopback->transport;

	if (loopback->in_flight && loopback->trip->nic->caps.revokes_by_peer)
		transport->disconnect(loopback->iface, loopback->target);
	else if (loopback->in_flight)
		transport->renew(loopback->iface, ENDPOINT_WRITER);
	transport->deregister_memory(&loopback->host_source.memory);
	transport->deregister_memory(&loopback->host_target.memory);
	transport->deregister_memory(&loopback->gpu_source.memory);
	transport->deregister_memory(&loopback->gpu_target.memory);
	transport->close(loopback->iface);
}

void round_trip_run(struct round_trip *trip)
{
	struct loopback loopback = {trip, .transport = transport_of(trip->nic)};
	struct patterns *patterns = mmap(NULL, sizeof(*patterns), PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	trip->result = REACH_PENDING;
	if (patterns == MAP_FAILED) {
		line_add(&trip->why, "the host is out of memory.");
		return;
	}
	if (open_iface(&loopback) && register_host(&loopback, patterns) && register_gpu(&loopback))
		send_round(&loopback, patterns);
	if (loopback.iface)
		close_iface(&loopback);
	munmap(patterns, sizeof(*patterns));
}
