/* railscope why */
#include <err.h>
#include <errno.h>
#include <unistd.h>

#include "common/options.h"
#include "common/stored.h"
#include "tools/commands.h"
#include "tools/trace/input.h"
#include "tools/trace/words.h"
#include "tools/why/gather.h"
#include "tools/why/print.h"

static const char about[] =
	"Usage: railscope why [OPTION]... [FILE_OR_DIRECTORY]...\n"
	"Say why a job is stuck or slow, or why it ended: name the culprit, and show the "
	"evidence.\n"
	"With --job under Slurm, --hosts or --prometheus, it asks the exporters of the job's "
	"hosts.\n"
	"It also reads saved evidence, state files and LTTng traces, from any number of hosts.\n"
	"With none of these, it reads the live state directory of this host.\n"
	"Exit status: 0 nothing is stuck, 1 something is, 2 no evidence or not enough to tell.\n";

struct options {
	struct gather_options gather;
	struct job_options job;
	const char *state_dir;
	const char *save;
	bool json;
};

static bool read_options(struct options *options, int argc, char **argv, int *status)
{
	const struct option_row rows[] = {
		JOB_OPTION_ROWS(&options->job),
		{"save", "FILE", option_text, &options->save,
		 .help = "keep the evidence in this new file, to read later"},
		{"state-dir", "DIR", option_text, &options->state_dir,
		 .help = "the live state directory (RAILSCOPE_STATE_DIR,\nor " STATE_DIR_DEFAULT
			 ")"},
		{"all", NULL, option_flag, &options->gather.ended_jobs_too,
		 .help = "show every finding, and include earlier jobs\nand attempts"},
		{"json", NULL, option_flag, &options->json, .help = "report as JSON"},
		PROGRESS_OPTION(&options->gather.always_show_progress),
		{0},
	};

	if (!options_read_with_operands(argc, argv, about, rows, status))
		return false;
	options->gather.job = &options->job;
	options->gather.paths = argv + optind;
	options->gather.path_count = argc - optind;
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
		      "/proc/PID/root" STATE_DIR_DEFAULT
		      ". From another host, give --job and --hosts",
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

/* Returns false, having said why, if there is nowhere to look. */
static bool choose_sources(struct options *options, enum job_search search)
{
	struct gather_options *gather = &options->gather;
	const char *live = gather->live_directory, *job_id = options->job.job_id;
	bool is_local = !gather->path_count && !options->job.hosts && !options->job.prometheus;
	bool has_store =
		job_id && !options->state_dir && g_file_test(STORE_DIR_DEFAULT, G_FILE_TEST_IS_DIR);

	gather->reads_live_directory =
		options->state_dir || (is_local && live && has_state_files(live));
	gather->store_directory = is_local && has_store ? STORE_DIR_DEFAULT : NULL;
	if (search == JOB_SEARCH_FAILED)
		return false;
	return !is_local || search == JOB_FOUND || gather->store_directory ||
	       check_live_directory(live);
}

/* Evidence can seldom be had twice, so none is overwritten. */
static bool open_saved(struct options *options)
{
	options->gather.save = options->save ? fopen(options->save, "wxe") : NULL;
	if (options->save && !options->gather.save)
		warn("cannot make %s%s", path_text(options->save).s,
		     errno == EEXIST ? ", and --save overwrites nothing" : "");
	return !options->save || options->gather.save;
}

static bool close_saved(const struct options *options, const struct evidence *evidence)
{
	FILE *file = options->gather.save;

	if (!file)
		return true;

	bool empty = ftell(file) <= EVIDENCE_MAGIC_BYTES, failed = ferror(file);

	failed |= fclose(file) != 0;
	if (failed)
		warn("cannot write %s", path_text(options->save).s);
	if (evidence->traces)
		warnx("--save leaves traces out; keep their directories");
	if (empty)
		unlink(options->save);
	return !failed;
}

int why_main(int argc, char **argv)
{
	struct options options = {.job = JOB_OPTIONS_DEFAULT};
	g_autoptr(GArray) hosts = NULL;
	struct evidence evidence;
	int status;

	if (!read_options(&options, argc, argv, &status))
		return status;
	if (!choose_sources(
		    &options,
		    job_find_hosts(&options.job, optind == argc && !options.state_dir, &hosts)) ||
	    !open_saved(&options))
		return EXIT_CANNOT_RUN;
	options.gather.hosts = hosts;
	evidence_init(&evidence);
	status = gather(&evidence, &options.gather) ? report(&evidence, &options) : EXIT_CANNOT_RUN;
	if (!close_saved(&options, &evidence))
		status = EXIT_CANNOT_RUN;
	evidence_release(&evidence);
	return status;
}
