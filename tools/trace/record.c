/* railscope trace record */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/options.h"
#include "tools/clock.h"
#include "tools/trace/input.h"
#include "tools/trace/session.h"
#include "tools/trace/trace.h"
#include "tools/trace/words.h"

static const char about[] =
	"Usage: railscope trace record [OPTION]... [-- COMMAND [ARGUMENT]...]\n"
	"Record the Railscope processes of this host with LTTng, while COMMAND runs or until\n"
	"Ctrl-C. Jobs that are already running are recorded too: root sees all, others their own.\n"
	"A session daemon is started if there is none, and stopped again.\n"
	"Exit status: 0 recorded, 1 COMMAND failed or no event came, 2 could not record.\n";

struct recording {
	struct session session;
	const char *output;
	int64_t duration;
	char **command; /* NULL for running jobs */
	pid_t child;
	sigset_t signals;  /* blocked, and taken by await() */
	sigset_t old_mask; /* for the command */
	bool child_failed;
};

static bool read_options(struct recording *recording, int argc, char **argv, int *status)
{
	const struct option_row rows[] = {
		{"output", "DIR", option_text, &recording->output, .letter = 'o',
		 .help = "write to DIR/HOST (railscope-trace-DATE-TIME)"},
		{"duration", "TIME", option_duration, &recording->duration, .letter = 'd',
		 .help = "stop recording after TIME; 5s is enough for\n'railscope why'"},
		{"data-path", NULL, option_flag, &recording->session.data_path,
		 .help = "record every request and stripe as well"},
		{"snapshot", NULL, option_flag, &recording->session.in_memory,
		 .help = "keep only the latest events, in memory; write\nthem out on SIGUSR1 and "
			 "at the end"},
		{0},
	};
	int ours = 1;

	/* The command's own options must never be taken for ours. */
	while (ours < argc && strcmp(argv[ours], "--") != 0)
		ours++;
	recording->command = ours + 1 < argc ? argv + ours + 1 : NULL;
	return options_read(ours, argv, about, rows, status);
}

/* Each host has its own, so that all can record into one directory on a shared file system. */
static char *make_directory(const char *output)
{
	char *parent = g_canonicalize_filename(output, NULL);
	char *directory = g_build_filename(parent, g_get_host_name(), NULL);
	bool made = !g_mkdir_with_parents(parent, 0777) && !mkdir(directory, 0777);

	if (!made && errno == EEXIST)
		warnx("%s exists already; choose another --output", path_text(directory).s);
	else if (!made)
		warn("cannot create %s", path_text(directory).s);
	if (!made)
		g_clear_pointer(&directory, g_free);
	g_free(parent);
	return directory;
}

static void block_signals(struct recording *recording)
{
	static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGCHLD, SIGPIPE};

	signal(SIGCHLD, SIG_DFL); /* if it came ignored, children would vanish unreported */
	sigemptyset(&recording->signals);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		sigaddset(&recording->signals, numbers[i]);
	sigprocmask(SIG_BLOCK, &recording->signals, &recording->old_mask);
}

static bool start_command(struct recording *recording)
{
	posix_spawnattr_t attributes;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &recording->old_mask);

	int error = posix_spawnp(&recording->child, recording->command[0], NULL, &attributes,
				 recording->command, environ);

	posix_spawnattr_destroy(&attributes);
	if (error)
		warnx("cannot run %s: %s", path_text(recording->command[0]).s, strerror(error));
	return !error;
}

static bool reap_command(struct recording *recording)
{
	int status;

	if (!recording->child || waitpid(recording->child, &status, WNOHANG) <= 0)
		return false;
	if (WIFSIGNALED(status))
		warnx("the command was ended by a signal: %s", strsignal(WTERMSIG(status)));
	else if (status)
		warnx("the command exited with status %d", WEXITSTATUS(status));
	recording->child = 0;
	recording->child_failed = status != 0;
	return true;
}

/* Returns whether the signal ends the wait. */
static bool obey(struct recording *recording, const siginfo_t *signal)
{
	const struct session *session = &recording->session;

	switch (signal->si_signo) {
	case SIGCHLD:
		return reap_command(recording);
	case SIGPIPE:
		return false;
	case SIGUSR1:
		if (session->in_memory && session->name[0] && session_snapshot(session))
			warnx("wrote a snapshot");
		return false;
	default:
		/* What the terminal sends reaches the command by itself. */
		if (recording->child && signal->si_code != SI_KERNEL)
			kill(recording->child, signal->si_signo);
		return !recording->child;
	}
}

/*
 * Until the command ends, or without one until a signal to stop; or for `duration`, if not 0.
 * Returns whether the time ran out.
 */
static bool await(struct recording *recording, int64_t duration)
{
	int64_t deadline = monotonic_now() + duration;

	for (;;) {
		int64_t left = deadline - monotonic_now();
		struct timespec timeout = {left / NS_PER_S, left % NS_PER_S};
		siginfo_t signal;

		if (duration && left <= 0)
			return true;
		if (sigtimedwait(&recording->signals, &signal, duration ? &timeout : NULL) > 0 &&
		    obey(recording, &signal))
			return false;
	}
}

/*
 * A process whose daemon has ended, as after an earlier recording, looks for a new one only after
 * 5 s. That time is not part of --duration. Returns false after a signal to stop.
 */
static bool await_processes(struct recording *recording)
{
	int64_t deadline = monotonic_now() + 6 * NS_PER_S;

	if (recording->command || !recording->duration || !recording->session.daemon)
		return true;
	while (monotonic_now() < deadline && !session_sees_processes(&recording->session)) {
		if (!await(recording, 100 * NS_PER_MS))
			return false;
	}
	return true;
}

static void count_process(void *processes, const struct trace_record *record)
{
	const uint64_t *id = &record->source.self.process;

	if (!g_hash_table_contains(processes, id))
		g_hash_table_add(processes, g_memdup2(id, sizeof(*id)));
}

/* An empty trace is better found now than after the job is gone. */
static bool check_trace(const struct recording *recording)
{
	GHashTable *processes = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	struct input input = {.record = count_process, .context = processes};
	bool ok = input_read_traces(&input, (char *const *)&recording->session.directory, 1) !=
		  EXIT_CANNOT_RUN;

	if (ok)
		fprintf(stderr, "Recorded %s from %s. Next:\n  railscope why %s\n",
			count_text(input.events, "event").s,
			count_text(g_hash_table_size(processes), "process").s,
			path_text(recording->output).s);
	input_release(&input);
	g_hash_table_destroy(processes);
	return ok;
}

static int record(struct recording *recording)
{
	struct session *session = &recording->session;

	block_signals(recording);
	if (!session_start(session))
		return EXIT_CANNOT_RUN;
	fprintf(stderr, "Recording %s %s%s.\n", session->in_memory ? "in memory, for" : "to",
		path_text(session->directory).s,
		recording->command || recording->duration ? "" : "; Ctrl-C stops");
	if (session->in_memory)
		fprintf(stderr, "'kill -USR1 %d' writes a snapshot.\n", getpid());

	bool started = !recording->command || start_command(recording);

	if (started && await_processes(recording))
		await(recording, recording->duration);

	bool complete = session_finish(session);

	if (recording->child)
		await(recording, 0);
	sigprocmask(SIG_SETMASK, &recording->old_mask, NULL);
	if (!started || !complete)
		return EXIT_CANNOT_RUN;
	return check_trace(recording) && !recording->child_failed ? EXIT_FINE : EXIT_PROBLEM;
}

int record_main(int argc, char **argv)
{
	char default_output[64];
	struct recording recording = {.output = default_output};
	int status;

	if (!read_options(&recording, argc, argv, &status))
		return status;
	strftime(default_output, sizeof(default_output), "railscope-trace-%Y%m%d-%H%M%S",
		 localtime(&(time_t){time(NULL)}));

	char *directory = make_directory(recording.output);

	if (!directory)
		return EXIT_CANNOT_RUN;
	recording.session.directory = directory;
	status = record(&recording);
	rmdir(directory); /* succeeds only if nothing was written, and lets the user try again */
	g_free(directory);
	return status;
}
