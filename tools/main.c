#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "plugin/util/numbers.h"
#include "tools/commands.h"
#include "tools/run/nccl_conf.h"
#include "version.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
	bool needs_conf; /* NCCL's configuration files; `info` reads them itself, for its report */
} commands[] = {
	{"demo", demo_main, "run a verified all-reduce on this host, and show what the plugin saw",
	 true},
	{"bench", bench_main, "measure latency, message rate, bandwidth and failover", true},
	{"info", info_main, "show the providers, devices, rails and settings that a job would get",
	 false},
	{"check", check_main, "probe and measure the rails between nodes, before a job starts",
	 true},
	{"top", top_main, "watch this node's jobs, rails and stuck connections", true},
	{"why", why_main, "say why a job is stuck, from state files or traces", true},
	{"trace", trace_main, "record LTTng traces, show them, and export them for Perfetto",
	 false},
	{0},
};

static void print_help(FILE *stream)
{
	fputs("Usage: railscope COMMAND [OPTION]...\n"
	      "Tools for Railscope, an NCCL network plugin that shows what it is doing.\n\n",
	      stream);
	for (const struct command *command = commands; command->name; command++)
		fprintf(stream, "  %-7s %s\n", command->name, command->summary);
	fputs("\n'railscope COMMAND --help' describes one, and 'railscope --version' this build.\n"
	      "Exit status: 0 fine, 1 a problem was found, 2 could not run.\n",
	      stream);
}

static void print_warning(const char *warning)
{
	warnx("%s", warning);
}

static int run_command(const char *name, int argc, char **argv)
{
	static char title[32];

	for (const struct command *command = commands; command->name; command++) {
		if (strcmp(command->name, name) != 0)
			continue;
		snprintf(title, sizeof(title), "railscope %s", name);
		argv[0] = program_invocation_short_name = title;
		if (command->needs_conf)
			nccl_conf_load(print_warning);
		return command->run(argc, argv);
	}
	return usage_error("there is no command '%s'", text_safe(name, SIZE_MAX).s);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_CANNOT_RUN;
	}
	if (!strcmp(argv[1], "help") && argc > 2)
		return run_command(argv[2], 2, (char *[]){NULL, "--help", NULL});
	if (!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		print_help(stdout);
		return EXIT_FINE;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("railscope " RAILSCOPE_VERSION);
		return EXIT_FINE;
	}
	return run_command(argv[1], argc - 1, argv + 1);
}

/*
 * Debian's libfabric brings in libinfinipath, which catches these as it loads. It would turn each
 * into exit status 1, and leave files in the working directory.
 */
static void reclaim_signals(void)
{
	static const int signals[] = {SIGINT, SIGTERM, SIGABRT, SIGBUS, SIGILL, SIGSEGV};

	for (size_t i = 0; i < COUNT_OF(signals); i++)
		signal(signals[i], SIG_DFL);
}

int main(int argc, char **argv)
{
	reclaim_signals();

	int status = dispatch(argc, argv);

	/* A report that did not reach a full disk must not pass for a clean one. */
	if (fflush(stdout) || ferror(stdout)) {
		warnx("cannot write to standard output");
		return EXIT_CANNOT_RUN;
	}
	return status;
}
