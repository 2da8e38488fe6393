#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "common/status.h"
#include "tools/clock.h"
#include "tools/commands.h"
#include "tools/top/fleet.h"
#include "tools/top/screen.h"
#include "tools/top/view.h"

static const char about[] =
	"Usage: railscope top [OPTION]...\n"
	"Shows this node's jobs, stuck connections, paths, rails and communicators, straight from\n"
	"the state directory. It prints once when its output is not a terminal, and then exits\n"
	"with 1 if it shows a problem. With --job under Slurm, --hosts or --prometheus, it asks\n"
	"the exporters, and shows a row for each host and the details of the troubled ones.\n";

#define RATE_SPAN (500 * NS_PER_MS)

struct top {
	const char *state_dir;
	int64_t interval;
	int64_t grace;
	bool once;
	bool json;
	struct model model;
	struct job_options job;
	GArray *hosts; /* to ask; none for this host alone */
};

static json_t *look(struct top *top)
{
	if (top->hosts->len)
		return fleet_document(&top->job, top->hosts, top->grace);
	if (!model_refresh(&top->model, top->state_dir, top->grace))
		return NULL;
	if (top->job.job_id)
		model_keep_job(&top->model, top->job.job_id);
	return status_document(&top->model);
}

static int out_of_memory(void)
{
	warnx("out of memory");
	return EXIT_CANNOT_RUN;
}

static int print_once(struct top *top)
{
	if (top->model.process_count)
		nap(RATE_SPAN);

	json_t *status = look(top);

	if (!status)
		return out_of_memory();
	if (top->json) {
		json_dumpf(status, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | STATUS_JSON_FLAGS);
		putchar('\n');
	} else {
		top_view(stdout, status);
	}

	bool troubled = json_object_size(json_object_get(status, "problems"));

	json_decref(status);
	return troubled ? EXIT_PROBLEM : EXIT_FINE;
}

static char *next_frame(struct top *top)
{
	json_t *status = look(top);
	char *text = NULL;
	size_t length;
	FILE *out = status ? open_memstream(&text, &length) : NULL;

	if (out) {
		top_view(out, status);
		fclose(out);
	}
	json_decref(status);
	return text;
}

static int run_on_screen(struct top *top)
{
	struct screen screen;
	bool wanted = true;

	if (!screen_open(&screen))
		return print_once(top);
	for (char *frame; wanted && (frame = next_frame(top)); free(frame))
		wanted = screen_show(&screen, frame, top->interval);
	screen_close(&screen);
	return wanted ? out_of_memory() : EXIT_FINE;
}

static bool has_screen(void)
{
	const char *terminal = getenv("TERM");

	return isatty(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
}

static int show(struct top *top)
{
	return top->once || top->json || !has_screen() ? print_once(top) : run_on_screen(top);
}

static int run_here(struct top *top)
{
	top->state_dir = top->state_dir ?: state_dir_from_environment();
	if (!top->state_dir)
		return usage_error("RAILSCOPE_STATE_DIR is off; give --state-dir");
	/* The default is made by the first job; any other name may well be a slip. */
	if (strcmp(top->state_dir, STATE_DIR_DEFAULT) != 0 && access(top->state_dir, F_OK)) {
		warn("cannot read %s", top->state_dir);
		return EXIT_CANNOT_RUN;
	}
	if (!model_refresh(&top->model, top->state_dir, top->grace))
		return out_of_memory();
	if (top->model.error) {
		warnx("cannot read %s: %s", top->state_dir, strerror(top->model.error));
		return EXIT_CANNOT_RUN;
	}
	return show(top);
}

static int run(struct top *top)
{
	enum job_search search = job_find_hosts(&top->job, !top->state_dir, &top->hosts);

	if (search == JOB_SEARCH_FAILED)
		return EXIT_CANNOT_RUN;
	top->interval = top->interval ?: (search == JOB_FOUND ? 5 : 1) * NS_PER_S;
	return search == JOB_FOUND ? show(top) : run_here(top);
}

int top_main(int argc, char **argv)
{
	struct top top = {.grace = GRACE_PERIOD_DEFAULT, .job = JOB_OPTIONS_DEFAULT};
	const struct option_row rows[] = {
		JOB_OPTION_ROWS(&top.job),
		{"state-dir", "DIR", option_text, &top.state_dir, .help = STATE_DIR_HELP},
		{"interval", "TIME", option_duration, &top.interval,
		 .help = "between updates (1s; 5s when it asks exporters)"},
		{"grace-period", "TIME", option_duration, &top.grace,
		 .help = "how long an ended process is shown (5m)"},
		{"once", NULL, option_flag, &top.once,
		 .help = "print once, with rates over half a second"},
		{"json", NULL, option_flag, &top.json,
		 .help = "print once what the exporter serves at /status.json"},
		{0},
	};
	int status;

	if (options_read(argc, argv, about, rows, &status))
		status = run(&top);
	model_release(&top.model);
	if (top.hosts)
		g_array_unref(top.hosts);
	return status;
}
