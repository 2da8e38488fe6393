#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exporter/status.h"
#include "tools/commands.h"
#include "tools/top/screen.h"
#include "tools/top/view.h"

static const char help[] =
	"Usage: railscope top [OPTION]...\n"
	"Shows this node's jobs, stuck connections, paths, rails and communicators, straight from\n"
	"the state directory. It prints once when its output is not a terminal.\n"
	"\n"
	"  --state-dir=DIR      where the state files are\n"
	"                       ($RAILSCOPE_STATE_DIR, or " STATE_DIR_DEFAULT ")\n"
	"  --interval=TIME      between updates (1s)\n"
	"  --grace-period=TIME  how long an ended process is shown (5m)\n"
	"  --once               print once, with rates over half a second\n"
	"  --json               print once what the exporter serves at /status.json\n"
	"\n"
	"Exit status, when it prints once: 0 fine, 1 it shows a problem, 2 could not run.\n";

#define INTERVAL_MIN (100 * NS_PER_MS)
#define RATE_SPAN_US 500000

struct top {
	const char *state_dir;
	int64_t interval;
	int64_t grace;
	bool once;
	bool json;
	struct model model;
};

static json_t *look(struct top *top)
{
	if (!model_refresh(&top->model, top->state_dir, top->grace))
		return NULL;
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
		usleep(RATE_SPAN_US);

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

static int run(struct top *top)
{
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
	return top->once || top->json || !has_screen() ? print_once(top) : run_on_screen(top);
}

int top_main(int argc, char **argv)
{
	static const struct option options[] = {
		{"state-dir", required_argument, NULL, 'd'},
		{"interval", required_argument, NULL, 'i'},
		{"grace-period", required_argument, NULL, 'g'},
		{"once", no_argument, NULL, '1'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	struct top top = {.state_dir = state_dir_from_environment(),
			  .interval = NS_PER_S,
			  .grace = GRACE_PERIOD_DEFAULT};

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		switch (option) {
		case 'd':
			top.state_dir = optarg;
			break;
		case 'i':
			if (!parse_duration(optarg, &top.interval) || top.interval < INTERVAL_MIN)
				return usage_error("--interval takes 100ms or more, such as 2s");
			break;
		case 'g':
			if (!parse_duration(optarg, &top.grace))
				return usage_error("--grace-period takes a duration, such as 1h");
			break;
		case '1':
			top.once = true;
			break;
		case 'j':
			top.json = true;
			break;
		case 'h':
			fputs(help, stdout);
			return EXIT_FINE;
		default:
			return usage_error(NULL);
		}
	}
	if (optind < argc)
		return usage_error("unexpected argument '%s'", text_safe(argv[optind], SIZE_MAX).s);

	int status = run(&top);

	model_release(&top.model);
	return status;
}
