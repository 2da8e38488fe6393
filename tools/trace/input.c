#include "tools/trace/input.h"

#include <err.h>
#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "state_file.h"
#include "tools/clock.h"
#include "tools/trace/words.h"

#define PROGRESS_AFTER_NS NS_PER_S
#define PROGRESS_EVERY_NS (NS_PER_S / 4)

#define WHY_EMPTY \
	"Either no job with Railscope was running, or LTTng could not see it: the job has " \
	"RAILSCOPE_TRACE=off, belongs to another user, or is in a container that does not share " \
	"/var/run/lttng and /dev/shm"

struct search {
	GPtrArray *traces;
	GPtrArray *state_paths;
};

struct reading {
	struct input *input;
	unsigned number;
	unsigned count;
	int64_t progress_due; /* never, if 0 */
	bool progress_shown;
};

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* A directory's entries come together, except where a subdirectory comes between them. */
static void add_once(GPtrArray *paths, char *path)
{
	if (g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
		g_free(path);
	else
		g_ptr_array_add(paths, path);
}

static void consider_file(struct search *search, const FTSENT *file)
{
	if (g_str_has_suffix(file->fts_name, STATE_FILE_SUFFIX))
		add_once(search->state_paths, file->fts_level == FTS_ROOTLEVEL
						      ? g_strdup(file->fts_path)
						      : g_path_get_dirname(file->fts_path));
	else if (!strcmp(file->fts_name, "metadata"))
		add_once(search->traces, g_path_get_dirname(file->fts_path));
}

/* In a directory that anybody may write to, another user's link could lead anywhere. */
static bool may_follow(const FTSENT *link)
{
	return !(link->fts_parent->fts_statp->st_mode & S_IWOTH) || link->fts_statp->st_uid == 0 ||
	       link->fts_statp->st_uid == geteuid();
}

static bool is_named_pipe(const FTSENT *entry)
{
	return entry->fts_level == FTS_ROOTLEVEL && S_ISFIFO(entry->fts_statp->st_mode);
}

/* Returns whether it is of use. A file that is named is read whatever it is called. */
static bool take_file(struct search *search, const struct input *input, const FTSENT *file)
{
	bool is_state = g_str_has_suffix(file->fts_name, STATE_FILE_SUFFIX);
	bool named = file->fts_level == FTS_ROOTLEVEL;

	if (input->other_file && (named || !is_state) && strcmp(file->fts_name, "metadata") != 0)
		return input->other_file(input->context, file->fts_path, input->gaps);
	consider_file(search, file);
	return !strcmp(file->fts_name, "metadata") || (input->state_files && is_state);
}

/* Returns how many files of either kind are under the path, or -1 if it cannot be read. */
static int search_path(struct search *search, struct input *input, char *path)
{
	FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     by_name);
	int found = 0;

	if (!tree) {
		warn("cannot read '%s'", path_text(path).s);
		return -1;
	}
	for (FTSENT *entry; found >= 0 && (entry = fts_read(tree)) != NULL;) {
		bool failed = entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR ||
			      entry->fts_info == FTS_ERR;

		if (failed && entry->fts_level == FTS_ROOTLEVEL) {
			warnx("cannot read %s: %s", path_text(path).s, strerror(entry->fts_errno));
			found = -1;
		} else if (failed) {
			g_ptr_array_add(input->gaps, g_strdup_printf("%s cannot be read: %s.",
								     path_text(entry->fts_path).s,
								     strerror(entry->fts_errno)));
		} else if (entry->fts_info == FTS_F || is_named_pipe(entry)) {
			found += take_file(search, input, entry);
		} else if (entry->fts_info == FTS_SL && may_follow(entry) &&
			   g_file_test(entry->fts_path, G_FILE_TEST_IS_DIR)) {
			fts_set(tree, entry, FTS_FOLLOW);
		}
	}
	fts_close(tree);
	return found;
}

static void warn_of_gaps(const struct input *input)
{
	for (unsigned i = 0; i < input->gaps->len; i++)
		warnx("%s", (char *)input->gaps->pdata[i]);
}

static void explain_nothing_found(const struct search *search, const struct input *input,
				  const char *path)
{
	warn_of_gaps(input);
	if (!input->state_files && search->state_paths->len)
		warnx("%s holds state files, not a trace; 'railscope why' reads those",
		      path_text(path).s);
	else if (input->state_files && !g_file_test(path, G_FILE_TEST_IS_DIR))
		warnx("%s holds neither a state file nor saved evidence. For a trace, give its "
		      "directory",
		      path_text(path).s);
	else if (input->state_files)
		warnx("there is no trace, state file or saved evidence in %s. State files are "
		      "in " STATE_DIR_DEFAULT " on the job's hosts. If LTTng recorded into it: %s",
		      path_text(path).s, WHY_EMPTY);
	else if (!g_file_test(path, G_FILE_TEST_IS_DIR))
		warnx("%s is not a trace; give the directory that LTTng wrote", path_text(path).s);
	else
		warnx("there is no trace in %s. If LTTng recorded into it: %s", path_text(path).s,
		      WHY_EMPTY);
}

static void pass_record(void *context, const struct trace_record *record)
{
	const struct input *input = ((struct reading *)context)->input;

	input->record(input->context, record);
}

static void show_progress(void *context, const struct trace_summary *so_far)
{
	struct reading *reading = context;
	int64_t now = monotonic_now();

	if (!reading->progress_due || now < reading->progress_due)
		return;
	fprintf(stderr, "\rReading trace %u of %u: %" PRIu64 " events so far", reading->number,
		reading->count, reading->input->events + so_far->events + so_far->foreign_events);
	reading->progress_due = now + PROGRESS_EVERY_NS;
	reading->progress_shown = true;
}

/* libbabeltrace2 asserts things of its input, and so aborts on some damaged traces. */
static struct text last_words;

static void die_of_trace(int signal_number)
{
	(void)signal_number;
	(void)!write(STDERR_FILENO, last_words.s, strlen(last_words.s));
	_exit(EXIT_CANNOT_RUN);
}

static enum trace_outcome read_guarded(const char *directory, struct reading *reading,
				       struct trace_summary *summary)
{
	struct sigaction before;

	last_words = text_format("\n%s: libbabeltrace2 gave up on %s, which is damaged; try again "
				 "without that trace\n",
				 program_invocation_short_name, path_text(directory).s);
	sigaction(SIGABRT, &(struct sigaction){.sa_handler = die_of_trace}, &before);

	enum trace_outcome outcome = trace_read(
		directory, &(struct trace_visitor){pass_record, show_progress, reading}, summary);

	sigaction(SIGABRT, &before, NULL);
	return outcome;
}

static char *describe_gap(const char *name, bool damaged, const struct trace_summary *summary)
{
	if (damaged)
		return g_strdup_printf(
			"%s is cut off, damaged or not a CTF trace, and %s read "
			"(%s). If it is still being recorded or copied, let that finish.",
			name, summary->events ? "only its beginning was" : "was not",
			TEXT_FIELD(summary->error).s);
	if (!summary->events && summary->foreign_events)
		return g_strdup_printf("%s holds %s, but none of Railscope's. Record with "
				       "'railscope trace record', or enable 'railscope:*'.",
				       name, count_text(summary->foreign_events, "event").s);
	if (!summary->events)
		return g_strdup_printf("%s is empty. %s.", name, WHY_EMPTY);
	if (summary->lost_events || summary->lost_packets)
		return g_strdup_printf("%s lost %s and %s%s, because LTTng's buffers were full.",
				       name, count_text(summary->lost_events, "event").s,
				       count_text(summary->lost_packets, "whole packet").s,
				       summary->lost_control_events ? "" : " of the data path");
	return NULL;
}

static bool read_trace(struct reading *reading, const char *directory)
{
	struct input *input = reading->input;
	struct trace_summary summary;
	enum trace_outcome outcome = read_guarded(directory, reading, &summary);

	if (outcome == TRACE_NO_PLUGINS) {
		warnx("libbabeltrace2's 'ctf' and 'utils' plugins are missing; install "
		      "babeltrace2");
		return false;
	}

	char *gap = describe_gap(path_text(directory).s, outcome == TRACE_DAMAGED, &summary);

	if (gap)
		g_ptr_array_add(input->gaps, gap);
	input->damaged += outcome == TRACE_DAMAGED;
	summary.lost_control_events |= outcome == TRACE_DAMAGED;
	input->events += summary.events;
	if (summary.events && input->trace_ended)
		input->trace_ended(input->context, &summary);
	return true;
}

/* One at a time, because hosts' clocks need not agree and one bad trace must not spoil the rest. */
static bool read_traces(struct input *input, const GPtrArray *traces)
{
	struct reading reading = {.input = input, .count = traces->len};
	bool ok = true;

	if (input->always_show_progress)
		reading.progress_due = monotonic_now();
	else if (isatty(STDERR_FILENO))
		reading.progress_due = monotonic_now() + PROGRESS_AFTER_NS;
	while (ok && reading.number < reading.count)
		ok = read_trace(&reading, traces->pdata[reading.number++]);
	if (reading.progress_shown)
		fputc('\n', stderr);
	return ok;
}

bool input_read(struct input *input, char *const *paths, int count)
{
	struct search search = {g_ptr_array_new_with_free_func(g_free),
				g_ptr_array_new_with_free_func(g_free)};
	bool ok = true;

	input->gaps = g_ptr_array_new_with_free_func(g_free);
	for (int i = 0; ok && i < count; i++) {
		int found = search_path(&search, input, paths[i]);

		if (!found && count > 1)
			g_ptr_array_add(input->gaps, g_strdup_printf("%s holds nothing to read.",
								     path_text(paths[i]).s));
		else if (!found)
			explain_nothing_found(&search, input, paths[i]);
		ok = found > 0 || (!found && count > 1);
	}
	ok = ok && read_traces(input, search.traces);
	for (unsigned i = 0; ok && input->state_files && i < search.state_paths->len; i++)
		input->state_files(input->context, search.state_paths->pdata[i]);
	g_ptr_array_unref(search.traces);
	g_ptr_array_unref(search.state_paths);
	return ok;
}

bool input_read_options(int argc, char **argv, const char *about, const struct option_row *rows,
			int *status)
{
	if (!options_read_with_operands(argc, argv, about, rows, status))
		return false;
	if (optind == argc)
		*status = usage_error("name a trace's directory");
	return *status == EXIT_FINE;
}

int input_read_traces(struct input *input, char *const *paths, int count)
{
	if (!input_read(input, paths, count))
		return EXIT_CANNOT_RUN;
	warn_of_gaps(input);
	if (!input->events)
		return EXIT_CANNOT_RUN;
	return input->damaged ? EXIT_PROBLEM : EXIT_FINE;
}

void input_release(struct input *input)
{
	g_ptr_array_unref(input->gaps);
}
