/* railscope why */
#include <err.h>
#include <unistd.h>

#include "common/options.h"
#include "common/reader.h"
#include "tools/commands.h"
#include "tools/trace/input.h"
#include "tools/trace/words.h"
#include "tools/why/gather.h"
#include "tools/why/print.h"

static const char about[] =
	"Usage: railscope why [OPTION]... [TRACE_OR_STATE_DIR]...\n"
	"Say why a job is stuck: follow who waits for whom to the culprit, and show the evidence.\n"
	"Directories are searched for LTTng traces and for state files, from any number of hosts.\n"
	"With none, the live state directory of this host is read.\n"
	"Exit status: 0 nothing is stuck, 1 something is, 2 no evidence or not enough to tell.\n";

struct options {
	struct gather_options gather;
	const char *state_dir;
	bool json;
};

static bool read_options(struct options *options, int argc, char **argv, int *status)
{
	const struct option_row rows[] = {
		{"state-dir", "DIR", option_text, &options->state_dir,
		 .help = "the live state directory (RAILSCOPE_STATE_DIR,\nor " STATE_DIR_DEFAULT
			 ")"},
		{"job", "ID", option_text, &options->gather.job_id,
		 .help = "look at this job only"},
		{"all", NULL, option_flag, &options->gather.ended_jobs_too,
		 .help = "show every finding, and include ended jobs\nbeside running ones"},
		{"json", NULL, option_flag, &options->json, .help = "report as JSON"},
		PROGRESS_OPTION(&options->gather.always_show_progress),
		{0},
	};

	if (!options_read_with_operands(argc, argv, about, rows, status))
		return false;
	options->gather.live_directory =
		options->state_dir ? options->state_dir : state_dir_from_environment();
	return true;
}

static bool has_state_files(const char *directory)
{
	GDir *entries = g_dir_open(directory, 0, NULL);
	const char *name = NULL;

	/* If it is there and cannot be read, reading it says why. */
	if (!entries)
		return g_file_test(directory, G_FILE_TEST_EXISTS);
	do
		name = g_dir_read_name(entries);
	while (name && !g_str_has_suffix(name, STATE_FILE_SUFFIX));
	g_dir_close(entries);
	return name != NULL;
}

static bool check_live_directory(const char *directory)
{
	if (!directory)
		warnx("RAILSCOPE_STATE_DIR is off; name a state directory, or a trace from "
		      "'railscope trace record'");
	else if (!has_state_files(directory))
		warnx("there is no state file in %s. If a job is running, name its "
		      "RAILSCOPE_STATE_DIR; for one in a container, try "
		      "/proc/PID/root" STATE_DIR_DEFAULT,
		      path_text(directory).s);
	else
		return true;
	return false;
}

static int report(const struct evidence *evidence, const struct options *options)
{
	struct diagnosis diagnosis;

	diagnose(evidence, &diagnosis);
	if (options->json)
		print_diagnosis_json(&diagnosis);
	else
		print_diagnosis(&diagnosis, options->gather.ended_jobs_too);

	enum verdict verdict = diagnosis.verdict;

	diagnosis_release(&diagnosis);
	if (verdict == VERDICT_INCONCLUSIVE)
		return EXIT_CANNOT_RUN;
	return verdict == VERDICT_STUCK ? EXIT_PROBLEM : EXIT_FINE;
}

int why_main(int argc, char **argv)
{
	struct options options = {0};
	int status;

	if (!read_options(&options, argc, argv, &status))
		return status;
	if (optind == argc && !check_live_directory(options.gather.live_directory))
		return EXIT_CANNOT_RUN;

	GPtrArray *paths = g_ptr_array_new();
	struct evidence evidence;

	for (int i = optind; i < argc; i++)
		g_ptr_array_add(paths, argv[i]);
	if (!paths->len || options.state_dir)
		g_ptr_array_add(paths, (char *)options.gather.live_directory);
	evidence_init(&evidence);
	status = gather(&evidence, (char **)paths->pdata, (int)paths->len, &options.gather)
			 ? report(&evidence, &options)
			 : EXIT_CANNOT_RUN;
	evidence_release(&evidence);
	g_ptr_array_unref(paths);
	return status;
}
