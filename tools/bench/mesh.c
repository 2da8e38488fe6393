/* The ranks swap handles through shared memory, and go from phase to phase together. */
#include "tools/bench/mesh.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/options.h"
#include "tools/run/allocate.h"
#include "tools/run/child.h"
#include "tools/run/flow.h"

#define PATIENCE (120 * NS_PER_S)
/* Long enough for every rail to be probed. */
#define SETTLING (200 * NS_PER_MS)
/* Between fruitless rounds, for each rank, because all of them share this host's CPUs. */
#define NAP_PER_RANK (100 * NS_PER_US)

/* The small message is the largest that Railscope copies, and the greeting takes every rail. */
enum { SMALL_BYTES = 4096, GREETING_BYTES = 4 << 20 };

struct board {
	pthread_barrier_t barrier;
	char handles[][NCCL_HANDLE_BYTES]; /* by the connection's number */
};

struct end {
	struct link link;
	size_t number; /* of its connection, at both ends */
	void *request;
	bool done; /* with this phase */
};

/* Connections that are opened, used and closed together. */
struct bundle {
	struct end *ends;
	size_t count;
	char *buffers;
	size_t room; /* for each */
	size_t size; /* of the present message */
};

static struct {
	const struct mesh *mesh;
	struct board *board;
	struct mesh_figures *figures;
	int rank;
	struct rank *comms;
} party;

static struct spent clocks(clockid_t cpu)
{
	return (struct spent){monotonic_now(), clock_ns(cpu)};
}

static struct spent since(struct spent start, clockid_t cpu)
{
	struct spent now = clocks(cpu);

	return (struct spent){now.wall - start.wall, now.cpu - start.cpu};
}

static void end_call(enum entry_point call, struct spent start, bool ok)
{
	struct spent spent = since(start, CLOCK_THREAD_CPUTIME_ID);
	struct spent *longest = &party.figures->longest[call];

	if (!ok)
		errx(EXIT_PROBLEM, "%s failed", entry_point_name(call));
	longest->wall = MAX(longest->wall, spent.wall);
	longest->cpu = MAX(longest->cpu, spent.cpu);
}

/* `succeeds` makes one call of the plugin. */
#define TIMED(call, succeeds) \
	do { \
		struct spent start_ = clocks(CLOCK_THREAD_CPUTIME_ID); \
		end_call(call, start_, succeeds); \
	} while (0)

#define for_each_end(item, bundle) \
	for (struct end *item /* NOLINT(bugprone-macro-parentheses): a name */ = (bundle)->ends; \
	     (item) < (bundle)->ends + (bundle)->count; (item)++)

static void meet(void)
{
	pthread_barrier_wait(&party.board->barrier);
}

static bool sends(const struct end *end)
{
	return end->link.direction == DIRECTION_SEND;
}

static const struct client *client_of(const struct end *end)
{
	return &end->link.rank->client;
}

static void add_end(struct bundle *bundle, int from, int to, int comm, int index)
{
	const struct mesh *mesh = party.mesh;
	size_t pair = (size_t)from * (size_t)mesh->ranks + (size_t)to;

	bundle->ends[bundle->count++] = (struct end){
		.link = {&party.comms[comm], from == party.rank ? DIRECTION_SEND : DIRECTION_RECV},
		.number = (pair * (size_t)mesh->comms + (size_t)comm) * (size_t)mesh->connections +
			  (size_t)index,
	};
}

/* All of its memory is resident from here on, so that what comes later is the plugin's. */
static struct bundle bundle_make(int connections, size_t room)
{
	const struct mesh *mesh = party.mesh;
	int peers = mesh->star && party.rank ? 1 : mesh->ranks - 1;
	size_t count = 2 * (size_t)peers * (size_t)mesh->comms * (size_t)connections;
	struct bundle bundle = {.ends = must_allocate(count, sizeof(struct end)),
				.buffers = buffer_map(count * room),
				.room = room};

	if (!bundle.buffers)
		errx(EXIT_CANNOT_RUN, "no memory for %s of buffers", text_bytes(count * room).s);
	for (int i = 0; i < peers * mesh->comms * connections; i++) {
		int peer = i % peers + (i % peers >= party.rank);
		int comm = i / peers % mesh->comms, index = i / peers / mesh->comms;

		add_end(&bundle, party.rank, peer, comm, index);
		add_end(&bundle, peer, party.rank, comm, index);
	}
	return bundle;
}

static void bundle_free(struct bundle *bundle)
{
	munmap(bundle->buffers, bundle->count * bundle->room);
	free(bundle->ends);
}

/* Goes round, as NCCL's threads do, until `step` has returned true for every end. */
static void go_round(struct bundle *bundle, bool (*step)(const struct bundle *, struct end *),
		     const char *what)
{
	int64_t progress_at = monotonic_now();

	for_each_end (end, bundle)
		end->done = false;
	for (size_t left = bundle->count; left;) {
		size_t before = left;

		for_each_end (end, bundle)
			left -= !end->done && (end->done = step(bundle, end));
		if (left < before)
			progress_at = monotonic_now();
		else if (monotonic_now() - progress_at < PATIENCE)
			nap(NAP_PER_RANK * party.mesh->ranks);
		else
			errx(EXIT_PROBLEM, "gave up waiting for %zu %s", left, what);
	}
}

static bool establish(const struct bundle *bundle, struct end *end)
{
	struct link *link = &end->link;

	(void)bundle;
	if (sends(end)) {
		TIMED(CALL_CONNECT, !client_connect(client_of(end), 0, link->handle, &link->conn));
		return link->conn;
	}
	TIMED(CALL_ACCEPT, !client_accept(client_of(end), link->listener, &link->conn));
	if (link->conn)
		TIMED(CALL_CLOSE, !client_close_listen(client_of(end), link->listener));
	return link->conn;
}

/* Every connection is begun before any is waited for. */
static void open_all(struct bundle *bundle)
{
	for_each_end (end, bundle) {
		if (sends(end))
			continue;
		TIMED(CALL_LISTEN, link_listen(&end->link, end->link.rank));
		memcpy(party.board->handles[end->number], end->link.handle, NCCL_HANDLE_BYTES);
	}
	meet();
	for_each_end (end, bundle) {
		if (sends(end))
			link_connect(&end->link, end->link.rank, party.board->handles[end->number]);
	}
	go_round(bundle, establish, "connections");
	for_each_end (end, bundle) {
		struct link *link = &end->link;

		link->buffer = bundle->buffers + (size_t)(end - bundle->ends) * bundle->room;
		TIMED(CALL_REGISTER,
		      !client_register(client_of(end), link->conn, link->buffer, bundle->room,
				       NCCL_MEMORY_HOST, &link->memory));
	}
}

static uint64_t message_of(const struct bundle *bundle, const struct end *end)
{
	return end->number + bundle->size;
}

/* Host memory needs no flush, so there is no request to wait for. */
static void take_message(const struct bundle *bundle, struct end *end, size_t size)
{
	struct link *link = &end->link;
	void *flush = NULL;

	if (size != bundle->size || !pattern_holds(link->buffer, size, message_of(bundle, end)))
		errx(EXIT_PROBLEM, "a message of %zu bytes arrived wrong", bundle->size);
	TIMED(CALL_IFLUSH, !client_iflush(client_of(end), link->conn, 1, (void *[]){link->buffer},
					  (int[]){(int)size}, &link->memory, &flush));
}

static bool post(const struct bundle *bundle, struct end *end)
{
	TIMED(sends(end) ? CALL_ISEND : CALL_IRECV,
	      link_post(&end->link, 0, bundle->size, &end->request));
	return end->request;
}

static bool transfer(const struct bundle *bundle, struct end *end)
{
	size_t size = 0;

	if (!end->request) {
		post(bundle, end);
		return false;
	}
	TIMED(CALL_TEST, link_test(&end->link, &end->request, &size));
	if (!end->request && !sends(end))
		take_message(bundle, end, size);
	return !end->request;
}

/* One verified message on every connection, all at once. */
static void exchange(struct bundle *bundle, size_t size)
{
	bundle->size = size;
	for_each_end (end, bundle) {
		if (sends(end))
			pattern_fill(end->link.buffer, size, message_of(bundle, end));
	}
	go_round(bundle, transfer, "messages");
}

static void carry_traffic(struct bundle *bundle)
{
	exchange(bundle, SMALL_BYTES);
	exchange(bundle, bundle->room);
}

static bool post_if_receiver(const struct bundle *bundle, struct end *end)
{
	return sends(end) || post(bundle, end);
}

/* A hung job: every receiver waits and polls, and the plugin has all of them to report. */
static void wait_in_vain(struct bundle *bundle)
{
	size_t size;

	go_round(bundle, post_if_receiver, "receives to be taken");
	for (int64_t until = monotonic_now() + party.mesh->wait; monotonic_now() < until;) {
		for_each_end (end, bundle) {
			if (end->request)
				TIMED(CALL_TEST, link_test(&end->link, &end->request, &size));
		}
	}
}

static void deregister_all(struct bundle *bundle)
{
	for_each_end (end, bundle)
		TIMED(CALL_DEREGISTER,
		      !client_deregister(client_of(end), end->link.conn, end->link.memory));
}

/* As in NCCL's abort, memory goes first, whatever is pending on it. */
static void close_all(struct bundle *bundle)
{
	deregister_all(bundle);
	meet();
	for_each_end (end, bundle) {
		TIMED(CALL_CLOSE, !(sends(end) ? client_close_send : client_close_recv)(
					  client_of(end), end->link.conn));
		end->request = NULL;
	}
}

static void finalize_all(struct bundle *bundle)
{
	(void)bundle;
	for (int comm = 0; comm < party.mesh->comms; comm++)
		TIMED(CALL_FINALIZE, !client_finalize(&party.comms[comm].client));
}

/* A rank that has finished still answers the others, so a phase lasts until all have. */
static void run_phase(enum mesh_phase phase, void (*work)(struct bundle *), struct bundle *bundle)
{
	meet();

	struct spent start = clocks(CLOCK_PROCESS_CPUTIME_ID);

	work(bundle);
	meet();
	party.figures->phases[phase] = since(start, CLOCK_PROCESS_CPUTIME_ID);
}

/* The first init starts libfabric, which has nothing to do with scale, and so is not timed. */
static void start_comms(struct rank *first)
{
	setenv("RAILSCOPE_RAILS", party.mesh->rails, 1);
	rank_label("bench", party.rank);
	if (!rank_start(first, party.mesh->plugin, 0, 0x5ca1e))
		errx(EXIT_CANNOT_RUN, "%s", first->error.s);
	party.comms = must_allocate((size_t)party.mesh->comms, sizeof(*party.comms));
	for (int comm = 0; comm < party.mesh->comms; comm++) {
		party.comms[comm] = *first;
		TIMED(CALL_INIT,
		      !client_init(&party.comms[comm].client, (uint64_t)comm + 1, rank_log));
	}
}

static void get_acquainted(void)
{
	struct bundle greeting = bundle_make(1, GREETING_BYTES);

	open_all(&greeting);
	nap(SETTLING);
	carry_traffic(&greeting);
	meet();
	close_all(&greeting);
	bundle_free(&greeting);
	memset(party.figures->longest + CALL_LISTEN, 0,
	       (ENTRY_POINT_COUNT - CALL_LISTEN) * sizeof(struct spent));
}

static int play(void *figures)
{
	struct rank first = {0};

	party.figures = figures;
	start_comms(&first);
	if (party.mesh->acquainted)
		get_acquainted();

	struct bundle bundle = bundle_make(party.mesh->connections, party.mesh->bytes);

	party.figures->ends = bundle.count;
	party.figures->before = footprint_take();
	run_phase(MESH_OPEN, open_all, &bundle);
	party.figures->opened = footprint_take();
	nap(SETTLING);
	run_phase(MESH_TRAFFIC, carry_traffic, &bundle);
	party.figures->used = footprint_take();
	wait_in_vain(&bundle);
	run_phase(MESH_ABORT, close_all, &bundle);

	/* An abort during set-up makes no close call, and leaves it all to finalize. */
	open_all(&bundle);
	run_phase(MESH_FINALIZE, finalize_all, &bundle);
	rank_finish(&first);
	bundle_free(&bundle);
	free(party.comms);
	return EXIT_FINE;
}

int mesh_run(const struct mesh *mesh, struct mesh_figures *figures)
{
	size_t ranks = (size_t)mesh->ranks;
	size_t handles = ranks * ranks * (size_t)mesh->comms * (size_t)mesh->connections;
	size_t board_bytes = sizeof(struct board) + handles * NCCL_HANDLE_BYTES;
	struct child *children = must_allocate(ranks, sizeof(*children));
	pthread_barrierattr_t shared;

	party.mesh = mesh;
	party.board = shared_alloc(board_bytes);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&party.board->barrier, &shared, (unsigned)ranks);
	memset(figures, 0, ranks * sizeof(*figures));
	for (party.rank = 0; party.rank < mesh->ranks; party.rank++)
		child_start(&children[party.rank], text_format("rank %d", party.rank).s, play,
			    &figures[party.rank]);

	int status = children_wait(children, ranks);

	shared_free(party.board, board_bytes);
	free(children);
	return status;
}
