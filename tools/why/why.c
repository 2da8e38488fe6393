/* railscope why */
#include <err.h>
#include <getopt.h>
#include <stdio.h>

#include "exporter/reader.h"
#include "tools/commands.h"
#include "tools/trace/words.h"
#include "tools/why/gather.h"
#include "tools/why/print.h"

static const char help[] =
	"Usage: railscope why [OPTION]... [TRACE_OR_STATE_DIR]...\n"
	"Say why a job is stuck: follow who waits for whom to the culprit, and show the evidence.\n"
	"Directories are searched for LTTng traces and for state files, from any number of hosts.\n"
	"With none, the live state directory of this host is read.\n"
	"\n"
	"      --state-dir DIR   the live state directory (default: RAILSCOPE_STATE_DIR, or\n"
	"                        " STATE_DIR_DEFAULT ")\n"
	"      --job ID          look at this job only\n"
	"      --all             show every finding, and include ended jobs beside running ones\n"
	"      --json            report as JSON\n"
	"      --progress        show progress even if stderr is no terminal\n"
	"\n"
	"Exit status: 0 nothing is stuck, 1 something is, 2 no evidence or not enough to tell.\n";

struct options {
	struct gather_options gather;
	bool names_state_dir;
	bool every_finding;
	bool json;
};

/* Returns -1 to go on, or an exit status. */
static int parse_options(struct options *chosen, int argc, char **argv)
{
	static const struct option options[] = {
		{"state-dir", required_argument, NULL, 's'},
		{"job", required_argument, NULL, 'j'},
		{"all", no_argument, NULL, 'a'},
		{"json", no_argument, NULL, 'J'},
		{"progress", no_argument, NULL, 'p'},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0},
	};

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		switch (option) {
		case 's':
			chosen->gather.live_directory = optarg;
			chosen->names_state_dir = true;
			break;
		case 'j':
			chosen->gather.job_id = optarg;
			break;
		case 'a':
			chosen->every_finding = chosen->gather.ended_jobs_too = true;
			break;
		case 'J':
			chosen->json = true;
			break;
		case 'p':
			chosen->gather.always_show_progress = true;
			break;
		case 'h':
			fputs(help, stdout);
			return EXIT_FINE;
		default:
			return usage_error(NULL);
		}
	}
	return -1;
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
		print_diagnosis(&diagnosis, options->every_finding);

	enum verdict verdict = diagnosis.verdict;

	diagnosis_release(&diagnosis);
	if (verdict == VERDICT_INCONCLUSIVE)
		return EXIT_CANNOT_RUN;
	return verdict == VERDICT_STUCK ? EXIT_PROBLEM : EXIT_FINE;
}

int why_main(int argc, char **argv)
{
	struct options options = {.gather.live_directory = state_dir_from_environment()};
	int status = parse_options(&options, argc, argv);

	if (status >= 0)
		return status;
	if (optind == argc && !check_live_directory(options.gather.live_directory))
		return EXIT_CANNOT_RUN;

	GPtrArray *paths = g_ptr_array_new();
	struct evidence evidence;

	for (int i = optind; i < argc; i++)
		g_ptr_array_add(paths, argv[i]);
	if (!paths->len || options.names_state_dir)
		g_ptr_array_add(paths, (char *)options.gather.live_directory);
	evidence_init(&evidence);
	status = gather(&evidence, (char **)paths->pdata, (int)paths->len, &options.gather)
			 ? report(&evidence, &options)
			 : EXIT_CANNOT_RUN;
	evidence_release(&evidence);
	g_ptr_array_unref(paths);
	return status;
}
