#include "tools/trace/session.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <lttng/lttng.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/clock.h"

#define DAEMON		     "lttng-sessiond"
#define DAEMON_PATIENCE_S    30
#define DAEMON_EXIT_PATIENCE (3 * NS_PER_S)

/* Two channels, so that a flood of requests cannot push out the events that explain a hang. */
static const struct channel {
	const char *name;
	enum lttng_loglevel_type match;
	int level;
	uint64_t buffer_bytes; /* LTTng keeps BUFFERS of these for each CPU */
} control = {"control", LTTNG_EVENT_LOGLEVEL_RANGE, LTTNG_LOGLEVEL_INFO, 256 * 1024},
  data_path = {"data_path", LTTNG_EVENT_LOGLEVEL_SINGLE, LTTNG_LOGLEVEL_DEBUG, 1024 * 1024};

enum { BUFFERS = 4 };

static bool succeeded(int result, const char *action)
{
	if (result < 0)
		warnx("LTTng cannot %s: %s", action, lttng_strerror(result));
	return result >= 0;
}

/* In a session of its own, where Ctrl-C does not reach it before the trace is complete. */
static int spawn_daemon(pid_t *pid)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawn_file_actions_init(&files);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);

	int error = posix_spawnp(pid, DAEMON, &files, &attributes,
				 (char *[]){DAEMON, "--no-kernel", NULL}, environ);

	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return error;
}

static int count_sessions(void)
{
	struct lttng_session *sessions = NULL;
	int count = lttng_list_sessions(&sessions);

	free(sessions);
	return count;
}

/*
 * The daemon waits without end for a traced process that is stopped, and until then keeps another
 * daemon from starting. The trace is complete by now, so it can be killed, with its helpers.
 */
static void end_daemon(pid_t daemon)
{
	int64_t deadline = monotonic_now() + DAEMON_EXIT_PATIENCE;

	kill(daemon, SIGTERM);
	while (!waitpid(daemon, NULL, WNOHANG)) {
		if (monotonic_now() > deadline)
			kill(-daemon, SIGKILL);
		nap(10 * NS_PER_MS);
	}
}

static void stop_daemon(struct session *session)
{
	if (!session->daemon)
		return;
	if (count_sessions() > 0)
		warnx("leaving " DAEMON " (pid %d) running, because others now use it",
		      session->daemon);
	else
		end_daemon(session->daemon);
	session->daemon = 0;
}

static bool ensure_daemon(struct session *session)
{
	if (lttng_session_daemon_alive() == 1)
		return true;

	int error = spawn_daemon(&session->daemon);

	if (error) {
		warnx("cannot start " DAEMON ": %s; install lttng-tools", strerror(error));
		return false;
	}
	/* If ours ends at once, it may have lost a race against another that will serve as well. */
	for (int ms = 0, limit = DAEMON_PATIENCE_S * 1000; ms < limit; ms += 10) {
		if (lttng_session_daemon_alive() == 1)
			return true;
		if (session->daemon && waitpid(session->daemon, NULL, WNOHANG) > 0) {
			session->daemon = 0;
			limit = ms + 1000;
		}
		nap(10 * NS_PER_MS);
	}
	warnx(DAEMON " did not start; run '" DAEMON " --no-kernel' to see why");
	return false;
}

static bool enable_channel(const struct session *session, struct lttng_handle *handle,
			   const struct channel *wanted)
{
	struct lttng_channel *channel = lttng_channel_create(&handle->domain);
	struct lttng_event *event = lttng_event_create();
	bool ok = succeeded(channel && event ? 0 : -LTTNG_ERR_NOMEM, "describe a channel");

	if (ok && channel && event) {
		g_strlcpy(channel->name, wanted->name, sizeof(channel->name));
		channel->attr.overwrite = session->in_memory;
		channel->attr.subbuf_size = wanted->buffer_bytes;
		channel->attr.num_subbuf = BUFFERS;
		g_strlcpy(event->name, "railscope:*", sizeof(event->name));
		event->type = LTTNG_EVENT_TRACEPOINT;
		event->loglevel_type = wanted->match;
		event->loglevel = wanted->level;
		ok = succeeded(lttng_enable_channel(handle, channel), "make a channel") &&
		     succeeded(lttng_enable_event(handle, event, wanted->name), "enable events");
	}
	lttng_event_destroy(event);
	lttng_channel_destroy(channel);
	return ok;
}

static struct lttng_handle *open_handle(const struct session *session)
{
	struct lttng_domain domain = {.type = LTTNG_DOMAIN_UST, .buf_type = LTTNG_BUFFER_PER_UID};

	return lttng_create_handle(session->name, &domain);
}

static bool enable_events(const struct session *session)
{
	struct lttng_handle *handle = open_handle(session);

	if (!handle)
		return succeeded(-LTTNG_ERR_NOMEM, "open the session");

	bool ok = enable_channel(session, handle, &control) &&
		  (!session->data_path || enable_channel(session, handle, &data_path));

	lttng_destroy_handle(handle);
	return ok;
}

static bool create(struct session *session)
{
	char name[sizeof(session->name)];
	char *url = g_strconcat("file://", session->directory, NULL);

	/* Process ids alone collide between containers that share a daemon. */
	snprintf(name, sizeof(name), "railscope-%d-%04x", getpid(), g_random_int() & 0xffff);

	bool ok = succeeded(session->in_memory ? lttng_create_session_snapshot(name, url)
					       : lttng_create_session(name, url),
			    "create a session");

	if (ok)
		memcpy(session->name, name, sizeof(name));
	g_free(url);
	return ok;
}

static bool remove_session(struct session *session)
{
	if (session->guard && !kill(session->guard, SIGKILL))
		waitpid(session->guard, NULL, 0);
	session->guard = 0;

	bool ok = !session->name[0] ||
		  succeeded(lttng_destroy_session(session->name), "complete the trace");

	session->name[0] = '\0';
	stop_daemon(session);
	return ok;
}

/* A session outlives its maker, and would fill the disk. This child ends it if we are killed. */
static bool post_guard(struct session *session)
{
	int life[2];
	char byte;

	if (pipe2(life, O_CLOEXEC) || (session->guard = fork()) < 0) {
		session->guard = 0;
		warn("cannot start a process");
		return false;
	}
	close(life[session->guard ? 0 : 1]);
	if (session->guard)
		return true;
	setsid();
	_exit(read(life[0], &byte, 1) || !session_finish(session));
}

bool session_start(struct session *session)
{
	if (ensure_daemon(session) && create(session) && post_guard(session) &&
	    enable_events(session) &&
	    succeeded(lttng_start_tracing(session->name), "start recording"))
		return true;
	remove_session(session);
	return false;
}

bool session_sees_processes(const struct session *session)
{
	struct lttng_handle *handle = open_handle(session);
	struct lttng_event *offered = NULL;
	int count = handle ? lttng_list_tracepoints(handle, &offered) : 0;
	bool found = false;

	for (int i = 0; i < count && !found; i++)
		found = g_str_has_prefix(offered[i].name, "railscope:");
	free(offered);
	lttng_destroy_handle(handle);
	return found;
}

bool session_snapshot(const struct session *session)
{
	return succeeded(lttng_snapshot_record(session->name, NULL, 0), "write a snapshot");
}

bool session_finish(struct session *session)
{
	bool ok = !session->in_memory || session_snapshot(session);

	return remove_session(session) && ok;
}
