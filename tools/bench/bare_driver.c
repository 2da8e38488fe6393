/*
 * The baseline: libfabric with nothing on top, on the first rail that the plugin would use. A
 * message that can be injected is; a larger one, and every message of a stream, is an RDMA write
 * with completion data. Nothing is advertised or acknowledged, and no receiver holds a sender back.
 */
#include <err.h>
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "plugin/topology/catalog.h"
#include "plugin/transport/ofi/provider.h"
#include "plugin/util/settings.h"
#include "tools/bench/sweep.h"
#include "tools/run/flow.h"

enum { BATCH = 16, RECEIVES = 2 };

/* What each end tells the other. */
struct card {
	char address[256];
	uint64_t base;
	uint64_t key;
};

struct bare {
	const struct trial *trial;
	struct catalog catalog;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_cq *queue;
	struct fid_av *addresses;
	struct fid_ep *endpoint;
	struct fid_mr *region;
	void *descriptor;
	char *in; /* one registration holds both */
	char *out;

	fi_addr_t peer;
	struct card theirs;
	struct patience patience;
	uint64_t arrived;
	uint64_t expected;
	unsigned receives_posted;
	unsigned idle_count;
	unsigned turn; /* of the ping-pong, whose messages take the slots of a window in turn */
	struct fi_context2 *idle[SLOTS_MAX];
	struct fi_context2 writes[SLOTS_MAX];
	struct fi_context2 receives[RECEIVES];
	unsigned next_receive;
};

static void require(const char *call, ssize_t result)
{
	if (result < 0)
		errx(EXIT_PROBLEM, "%s failed: %s", call, fi_strerror((int)-result));
}

#define REQUIRE(function, ...) require(#function, function(__VA_ARGS__))

static void poll_once(struct bare *bare)
{
	struct fi_cq_data_entry entries[BATCH];
	ssize_t count = fi_cq_read(bare->queue, entries, BATCH);

	if (count == -FI_EAGAIN) {
		if (!patience_lasts(&bare->patience))
			errx(EXIT_PROBLEM, "gave up after waiting %s for a completion",
			     text_duration(bare->patience.limit).s);
		return;
	}
	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry failure = {0};

		REQUIRE(fi_cq_readerr, bare->queue, &failure, 0);
		require("an operation", -failure.err);
	}
	require("fi_cq_read", count);
	patience_renew(&bare->patience);
	for (ssize_t i = 0; i < count; i++) {
		if (entries[i].flags & (FI_RECV | FI_REMOTE_CQ_DATA))
			bare->arrived++;
		else
			bare->idle[bare->idle_count++] = entries[i].op_context;
		bare->receives_posted -= (entries[i].flags & (FI_RECV | FI_RMA)) == FI_RECV;
	}
}

static bool must_retry(struct bare *bare, const char *call, ssize_t result)
{
	if (result != -FI_EAGAIN)
		require(call, result);
	else
		poll_once(bare);
	return result == -FI_EAGAIN;
}

/* One is always spare, so that reposting can wait until the answer has left. */
static void post_receives(struct bare *bare)
{
	while (bare->receives_posted < RECEIVES) {
		while (must_retry(bare, "fi_recv",
				  fi_recv(bare->endpoint, bare->in, flow_slot_bytes(1),
					  bare->descriptor, FI_ADDR_UNSPEC,
					  &bare->receives[bare->next_receive % RECEIVES])))
			;
		bare->next_receive++;
		bare->receives_posted++;
	}
}

static void write_one(struct bare *bare, size_t size, uint64_t number, unsigned slots)
{
	size_t offset = number % slots * flow_slot_bytes(size);

	while (SLOTS_MAX - bare->idle_count >= slots)
		poll_once(bare);

	struct fi_context2 *context = bare->idle[--bare->idle_count];

	while (must_retry(bare, "fi_writedata",
			  fi_writedata(bare->endpoint, bare->out + offset, size, bare->descriptor,
				       0, bare->peer, bare->theirs.base + offset, bare->theirs.key,
				       context)))
		;
}

static void send_one(struct bare *bare, size_t size)
{
	if (size > bare->info->tx_attr->inject_size)
		write_one(bare, size, bare->turn++, (unsigned)bare->trial->sweep->window);
	else
		while (must_retry(bare, "fi_inject",
				  fi_inject(bare->endpoint, bare->out, size, bare->peer)))
			;
	post_receives(bare);
}

static void await_messages(struct bare *bare, uint64_t count)
{
	bare->expected += count;
	while (bare->arrived < bare->expected)
		poll_once(bare);
}

static void await_writes(struct bare *bare)
{
	while (bare->idle_count < SLOTS_MAX)
		poll_once(bare);
}

static void round_trip(void *self, size_t size, uint64_t left)
{
	(void)left;
	send_one(self, size);
	await_messages(self, 1);
}

static void echo(void *self, size_t size, uint64_t count)
{
	while (count--) {
		await_messages(self, 1);
		send_one(self, size);
	}
	await_writes(self);
}

static uint64_t stream(void *self, size_t size, uint64_t count, bool verify)
{
	struct bare *bare = self;
	struct layout layout = trial_layout(bare->trial, size);

	if (bare->trial->leads) {
		await_messages(bare, count);
		return verify ? layout_count_wrong(&layout, bare->in) : 0;
	}
	if (verify)
		layout_fill(&layout, bare->out);
	for (uint64_t i = 0; i < count; i++)
		write_one(bare, size, i, layout.slots);
	await_writes(bare);
	return 0;
}

static const struct nic *choose_nic(struct bare *bare)
{
	int device = bare->trial->sweep->device;

	if (bare->trial->sweep->on_gpu)
		errx(EXIT_CANNOT_RUN, "the bare baseline takes no GPU memory; leave out --gpu");
	log_use(rank_log);
	settings_load();
	if (!catalog_load(&bare->catalog))
		errx(EXIT_CANNOT_RUN, "%s", bare->catalog.error.s);
	if ((unsigned)device >= bare->catalog.device_count)
		errx(EXIT_CANNOT_RUN, "there is no device %d", device);
	if (bare->catalog.provider->back_end != BACK_END_OFI)
		errx(EXIT_CANNOT_RUN,
		     "the bare baseline is libfabric, which does not drive InfiniBand or RoCE "
		     "here. Compare with ib_write_bw, or set RAILSCOPE_PROVIDER=tcp");
	return bare->catalog.devices[device].rails[0].nic;
}

static void open_endpoint(struct bare *bare)
{
	struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_DATA, .size = 4096};
	struct fi_av_attr table = {.type = FI_AV_TABLE};

	REQUIRE(fi_fabric, bare->info->fabric_attr, &bare->fabric, NULL);
	REQUIRE(fi_domain, bare->fabric, bare->info, &bare->domain, NULL);
	REQUIRE(fi_cq_open, bare->domain, &queue, &bare->queue, NULL);
	REQUIRE(fi_av_open, bare->domain, &table, &bare->addresses, NULL);
	REQUIRE(fi_endpoint, bare->domain, bare->info, &bare->endpoint, NULL);
	REQUIRE(fi_ep_bind, bare->endpoint, &bare->addresses->fid, 0);
	REQUIRE(fi_ep_bind, bare->endpoint, &bare->queue->fid, FI_TRANSMIT | FI_RECV);
	REQUIRE(fi_enable, bare->endpoint);
}

static void meet(struct bare *bare)
{
	size_t bytes = trial_buffer_bytes(bare->trial);
	struct card mine = {0};
	size_t address_bytes = sizeof(mine.address);

	bare->in = buffer_map(2 * bytes);
	if (!bare->in)
		errx(EXIT_CANNOT_RUN, "no memory for a buffer of %s", text_bytes(2 * bytes).s);
	bare->out = bare->in + bytes;
	REQUIRE(fi_mr_reg, bare->domain, bare->in, 2 * bytes,
		FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE, 0, 1, 0, &bare->region, NULL);
	bare->descriptor = fi_mr_desc(bare->region);
	mine.key = fi_mr_key(bare->region);
	if (bare->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		mine.base = (uintptr_t)bare->in;
	REQUIRE(fi_getname, &bare->endpoint->fid, mine.address, &address_bytes);
	trial_swap(bare->trial, &mine, &bare->theirs, sizeof(mine));
	if (fi_av_insert(bare->addresses, bare->theirs.address, 1, &bare->peer, 0, NULL) != 1)
		errx(EXIT_PROBLEM, "libfabric does not take the other rank's address");
}

static void *open_bare(const struct trial *trial, struct text *description)
{
	static struct bare bare;

	bare.trial = trial;
	bare.patience.limit = trial->sweep->timeout;

	const struct nic *nic = choose_nic(&bare);

	*description = text_format("libfabric %s, provider %s, %s",
				   text_libfabric(bare.catalog.found.libfabric_version).s,
				   nic->provider->name, nic->name);
	bare.info = ofi_nic(nic)->info;
	open_endpoint(&bare);
	meet(&bare);
	for (; bare.idle_count < SLOTS_MAX; bare.idle_count++)
		bare.idle[bare.idle_count] = &bare.writes[bare.idle_count];
	post_receives(&bare);
	return &bare;
}

static void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

/* With a second thread, as NCCL always has, system calls and libfabric's locks cost more. */
static void *open_threaded(const struct trial *trial, struct text *description)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, sleep_for_ever, NULL))
		errx(EXIT_CANNOT_RUN, "cannot start a thread");
	return open_bare(trial, description);
}

static void close_bare(void *self)
{
	struct bare *bare = self;

	fi_close(&bare->endpoint->fid);
	fi_close(&bare->region->fid);
	fi_close(&bare->addresses->fid);
	fi_close(&bare->queue->fid);
	fi_close(&bare->domain->fid);
	fi_close(&bare->fabric->fid);
	catalog_free(&bare->catalog);
}

const struct driver bare_driver = {open_bare, round_trip, echo, stream, close_bare};
const struct driver bare_threaded_driver = {open_threaded, round_trip, echo, stream, close_bare};
