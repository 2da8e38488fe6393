/*
 * What the simulation cannot fail, because it replaces that code or never gets there: the timer's
 * thread, the state file, routes and the care of TCP's sockets. This runs on real libfabric.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "plugin/util/numbers.h"
#include "state_file.h"
#include "tests/scarcity/scarcity.h"
#include "tests/support/stream.h"
#include "tests/support/suite.h"

/* A place's first request is often the only one, and its second meets what the first has set up. */
enum { VISITS = 2, MESSAGES = 5, PATIENCE_S = 40, OLD_STATE_FILES = 40, PLACES_LEAST = 20 };

static const struct stream_shape shape = {
	{100, 150 * KIB, 0, 4 * KIB, 5000}, .size_count = MESSAGES, .room = 150 * KIB, .window = 4};

static struct client plugin;
static char directory[] = "/tmp/railscope-scarcity-XXXXXX";
static atomic_bool warned;
static time_t deadline;
static char doing[128];

struct life {
	struct client comms[2];
	struct stream sender, receiver;
	void *listener;
};

static void take_line(int level, unsigned long subsystems, const char *file, int line,
		      const char *format, ...)
{
	(void)subsystems, (void)file, (void)line, (void)format;
	if (level == NCCL_LOG_WARN && scarcity_has_struck())
		warned = true;
}

/* Check's assertions each cost a write, so they are kept out of loops. */
static void wait_a_little(const char *what_for)
{
	if (time(NULL) > deadline)
		ck_abort_msg("%s: %s does not come", doing, what_for);
	usleep(200);
}

static enum nccl_result connect_pair(struct life *life)
{
	char handle[NCCL_HANDLE_BYTES];
	enum nccl_result error = NCCL_OK;

	for (unsigned i = 0; i < COUNT_OF(life->comms) && !error; i++)
		error = client_init(&life->comms[i], i, take_line);
	if (!error)
		error = client_listen(life->receiver.client, 0, handle, &life->listener);
	while (!error && !(life->sender.conn && life->receiver.conn)) {
		if (!life->sender.conn)
			error = client_connect(life->sender.client, 0, handle, &life->sender.conn);
		if (!error && !life->receiver.conn)
			error = client_accept(life->receiver.client, life->listener,
					      &life->receiver.conn);
		wait_a_little("the connection");
	}
	return error;
}

/* The receiver is left with buffers posted, so that its end is an abort, with a revocation. */
static enum nccl_result exchange(struct stream *sender, struct stream *receiver)
{
	stream_start(sender, &shape);
	stream_start(receiver, &shape);
	sender->limit = MESSAGES;
	receiver->limit = UINT64_MAX;
	while (!sender->result && !receiver->result &&
	       MIN(sender->done, receiver->done) < MESSAGES) {
		stream_advance(sender);
		stream_advance(receiver);
		wait_a_little("a message");
	}
	return sender->result ?: receiver->result;
}

static void fork_and_wait(void)
{
	int status = -1;
	pid_t child = fork();

	if (child == 0)
		_exit(0);
	ck_assert_msg(waitpid(child, &status, 0) > 0 && !status, "%s: a child crashes", doing);
}

/* More than the state file has slots for. */
static enum nccl_result hold_many_comms(void)
{
	static struct client comms[STATE_COMM_SLOTS + VISITS];
	enum nccl_result error = NCCL_OK;
	size_t count = 0;

	for (; count < COUNT_OF(comms) && !error; count++) {
		comms[count] = plugin;
		error = client_init(&comms[count], count, take_line);
	}
	while (count--)
		client_finalize(&comms[count]);
	return error;
}

static void end_stream(struct stream *stream)
{
	ck_assert_msg(!stream_abandon(stream), "%s: deregMr fails", doing);
	stream_audit(stream);
	ck_assert_msg(!stream->corruption[0], "%s: %s", doing, stream->corruption);
}

static enum nccl_result live(void)
{
	static unsigned jobs;
	struct life life = {.comms = {plugin, plugin}};

	life.sender = (struct stream){.client = &life.comms[0], .sending = true};
	life.receiver = (struct stream){.client = &life.comms[1]};
	deadline = time(NULL) + PATIENCE_S;
	/* Each new job has a new state file. */
	setenv("RAILSCOPE_JOB_ID", ++jobs % 2 ? "odd" : "even", 1);

	enum nccl_result error = connect_pair(&life);

	error = error ?: exchange(&life.sender, &life.receiver);
	error = error ?: hold_many_comms();
	fork_and_wait();
	end_stream(&life.sender);
	end_stream(&life.receiver);
	for (unsigned i = 0; i < COUNT_OF(life.comms); i++)
		client_finalize(&life.comms[i]);
	free(life.sender.buffers);
	free(life.receiver.buffers);
	return error;
}

/* Returns how many entries it has, and removes them if asked to. */
static unsigned list(const char *path, bool removes)
{
	DIR *entries = opendir(path);
	unsigned count = 0;

	for (const struct dirent *entry; entries && (entry = readdir(entries)); count++) {
		if (removes)
			unlinkat(dirfd(entries), entry->d_name, 0);
	}
	if (entries)
		closedir(entries);
	return count;
}

static void remove_directory(void)
{
	list(directory, true);
	rmdir(directory);
}

static void set_up(void)
{
	char text[PATH_MAX];

	ck_assert_ptr_nonnull(mkdtemp(directory));
	for (unsigned i = 0; i < OLD_STATE_FILES; i++) {
		snprintf(text, sizeof(text), "%s/%016x" STATE_FILE_SUFFIX, directory, i);
		close(creat(text, 0600));
	}
	setenv("RAILSCOPE_RAILS", "lo,lo", 1);
	setenv("RAILSCOPE_STATE_DIR", directory, 1);
	setenv("RAILSCOPE_TRACE", "off", 1);
	/* The plugin is part of this program. */
	ck_assert_msg(client_load(&plugin, NULL, 0, text, sizeof(text)), "%s", text);
}

/* A communicator may stay a moment, until its peer has what it owes. */
static void wait_for_usage(unsigned blocks, unsigned descriptors)
{
	while (scarcity_blocks() > blocks)
		wait_a_little("the end of its memory");
	while (list("/proc/self/fd", false) > descriptors)
		wait_a_little("the end of its descriptors");
}

TEST(each_request_for_memory_a_thread_or_a_descriptor_may_be_refused)
{
	struct client idle;
	unsigned refusals = 0, errors = 0;

	set_up();
	/* What the plugin keeps for good, it has after its first communicator. */
	idle = plugin;
	ck_assert(!client_init(&idle, 0, take_line) && !client_finalize(&idle));

	unsigned blocks = scarcity_blocks(), descriptors = list("/proc/self/fd", false);

	ck_assert_int_eq(live(), NCCL_OK);
	wait_for_usage(blocks, descriptors);
	/* The list grows if a refusal leads to a place that nothing else does. */
	for (unsigned place = 0; place < scarcity_places(); place++) {
		for (unsigned visit = 1; visit <= VISITS; visit++) {
			snprintf(doing, sizeof(doing), "%s at place %u, visit %u",
				 scarcity_function(place), place, visit);
			warned = false;
			scarcity_arm(place, visit);

			enum nccl_result error = live();

			ck_assert_msg(!error || (warned && (error == NCCL_SYSTEM_ERROR ||
							    error == NCCL_REMOTE_ERROR)),
				      "%s: error %d, %s a warning", doing, error,
				      warned ? "with" : "without");
			wait_for_usage(blocks, descriptors);
			refusals += scarcity_has_struck();
			errors += error != NCCL_OK;
		}
	}
	printf("%u requests from %u places were refused: %u ended in an error, and none in a "
	       "leak\n",
	       refusals, scarcity_places(), errors);
	ck_assert(scarcity_places() >= PLACES_LEAST && errors && refusals > errors);
	remove_directory();
}
