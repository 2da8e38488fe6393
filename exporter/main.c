#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#include "exporter/server.h"
#include "tools/commands.h"
#include "version.h"

static const char help[] =
	"Usage: railscope-exporter [OPTION]...\n"
	"Serves the state of this node's Railscope processes: Prometheus metrics at /metrics, a\n"
	"status page at /, and its data at /status.json.\n"
	"\n"
	"  --state-dir=DIR            where the state files are\n"
	"                             ($RAILSCOPE_STATE_DIR, or " STATE_DIR_DEFAULT ")\n"
	"  --grace-period=TIME        how long an ended process or communicator is shown (5m)\n"
	"  --keep-files=TIME          how long an ended process's file is kept, for\n"
	"                             'railscope why'; never less than the grace period (1h)\n"
	"  --web.listen-address=ADDR  :PORT, HOST:PORT or [IPV6]:PORT; port 0 picks one (:10168)\n"
	"  --web.timeout=TIME         for a request to arrive, and for its answer to leave (10s)\n"
	"  --web.tls-cert=FILE        serve HTTPS with this PEM certificate chain\n"
	"  --web.tls-key=FILE         and this key\n"
	"  --help, --version\n"
	"\n"
	"Exit status: 0 after SIGINT or SIGTERM, 2 could not run.\n";

static const struct option options[] = {
	{"state-dir", required_argument, NULL, 'd'},
	{"grace-period", required_argument, NULL, 'g'},
	{"keep-files", required_argument, NULL, 'f'},
	{"web.listen-address", required_argument, NULL, 'l'},
	{"web.timeout", required_argument, NULL, 't'},
	{"web.tls-cert", required_argument, NULL, 'c'},
	{"web.tls-key", required_argument, NULL, 'k'},
	{"help", no_argument, NULL, 'h'},
	{"version", no_argument, NULL, 'v'},
	{0},
};

static _Noreturn void exit_pointing_to_help(void)
{
	fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
	exit(EXIT_CANNOT_RUN);
}

static _Noreturn void exit_printing(const char *text)
{
	exit(fputs(text, stdout) < 0 || fflush(stdout) ? EXIT_CANNOT_RUN : EXIT_FINE);
}

static int64_t duration_option(const char *name, int64_t least)
{
	int64_t ns;

	if (parse_duration(optarg, &ns) && ns >= least)
		return ns;
	warnx("--%s '%s' is not a duration%s, such as 500ms, 30s or 5m", name,
	      text_safe(optarg, SIZE_MAX).s, least ? " above 0" : "");
	exit_pointing_to_help();
}

static void take_option(int option, struct server_options *server, struct site *site)
{
	switch (option) {
	case 'd':
		site->state_dir = optarg;
		break;
	case 'g':
		site->grace = duration_option("grace-period", 0);
		break;
	case 'f':
		site->janitor.keep = duration_option("keep-files", 0);
		break;
	case 'l':
		server->address = optarg;
		break;
	case 't':
		server->timeout = duration_option("web.timeout", 1);
		break;
	case 'c':
		server->certificate_file = optarg;
		break;
	case 'k':
		server->key_file = optarg;
		break;
	case 'h':
		exit_printing(help);
	case 'v':
		exit_printing("railscope-exporter " RAILSCOPE_VERSION "\n");
	default:
		exit_pointing_to_help();
	}
}

int main(int argc, char **argv)
{
	struct server_options server = {.address = ":10168", .timeout = 10 * NS_PER_S};
	struct site site = {
		.state_dir = state_dir_from_environment(),
		.grace = GRACE_PERIOD_DEFAULT,
		.janitor.keep = 3600 * NS_PER_S,
	};

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;)
		take_option(option, &server, &site);
	if (optind < argc) {
		warnx("unexpected argument '%s'", text_safe(argv[optind], SIZE_MAX).s);
		exit_pointing_to_help();
	}
	if (!server.certificate_file != !server.key_file)
		errx(EXIT_CANNOT_RUN, "TLS needs both --web.tls-cert and --web.tls-key");
	if (!site.state_dir || !*site.state_dir)
		errx(EXIT_CANNOT_RUN,
		     "RAILSCOPE_STATE_DIR is off, or --state-dir is empty; name a directory");

	bool served = server_run(&server, &site);

	site_release(&site);
	return served ? EXIT_FINE : EXIT_CANNOT_RUN;
}
