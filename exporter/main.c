#include <strings.h>

#include "common/options.h"
#include "exporter/server.h"
#include "version.h"

static const char about[] =
	"Usage: railscope-exporter [OPTION]...\n"
	"Serves the state of this node's Railscope processes: Prometheus metrics at /metrics, a\n"
	"status page at /, its data at /status.json, and what 'railscope why' needs at /evidence.\n"
	"Exit status: 0 after SIGINT or SIGTERM, 2 could not run.\n";

static int run(const struct server_options *server, struct site *site)
{
	if (!server->certificate_file != !server->key_file)
		return usage_error("TLS needs both --web.tls-cert and --web.tls-key");
	if (!site->state_dir)
		return usage_error("RAILSCOPE_STATE_DIR is off; give --state-dir");

	struct store *store = &site->witness.store;
	g_autofree char *usual = store_default_directory();

	store->directory = store->directory ?: usual;
	if (!strcasecmp(store->directory, "off"))
		store->directory = NULL;
	witness_open(&site->witness);

	bool served = server_run(server, site);

	site_release(site);
	return served ? EXIT_FINE : EXIT_CANNOT_RUN;
}

int main(int argc, char **argv)
{
	struct server_options server = {.address = ":10168", .timeout = 10 * NS_PER_S};
	struct site site = {
		.state_dir = state_dir_from_environment(),
		.grace = GRACE_PERIOD_DEFAULT,
		.cpu_percent = 10,
		.janitor.keep = 3600 * NS_PER_S,
		.witness.store = {.keep = 7 * 86400 * NS_PER_S, .bytes_most = 256 << 20},
		.nics = {.sysfs = SYSFS_DEFAULT, .interval = NIC_INTERVAL_DEFAULT},
	};
	bool version = false;
	const struct option_row rows[] = {
		{"state-dir", "DIR", option_text, &site.state_dir, .help = STATE_DIR_HELP},
		{"grace-period", "TIME", option_duration, &site.grace,
		 .help = "how long an ended process or communicator is shown (5m)"},
		{"keep-files", "TIME", option_duration, &site.janitor.keep,
		 .help = "how long an ended process's state file is kept; at least\nthe grace "
			 "period (1h)"},
		{"evidence-dir", "DIR", option_text, &site.witness.store.directory,
		 .help = "where the evidence of ended jobs is kept, or off\n(" STORE_DIR_DEFAULT
			 "; for a user, ~/.local/state/railscope)"},
		{"keep-evidence", "TIME", option_duration, &site.witness.store.keep, .most = 365,
		 .help = "for how long (7d)"},
		{"evidence-size", "SIZE", option_bytes, &site.witness.store.bytes_most,
		 .least = PACK_BYTES_MOST, .most = 1 << 30,
		 .help = "and in how much of the disk (256M)"},
		{"max-cpu", "PERCENT", option_integer, &site.cpu_percent, .least = 1, .most = 100,
		 .help = "of one core for fresh answers; a flood gets repeats (10)"},
		{"sysfs", "DIR", option_text, &site.nics.sysfs,
		 .help = "where to read the NICs' counters, or off (/sys)"},
		{"nic-interval", "TIME", option_duration, &site.nics.interval,
		 .help = "between two readings of a NIC (15s)"},
		{"web.listen-address", "ADDR", option_text, &server.address,
		 .help = "\n:PORT, HOST:PORT or [IPV6]:PORT; 0 picks a port (:10168)"},
		{"web.timeout", "TIME", option_duration, &server.timeout,
		 .help = "for a request to arrive, and its answer to leave (10s)"},
		{"web.tls-cert", "FILE", option_text, &server.certificate_file,
		 .help = "serve HTTPS with this PEM certificate chain"},
		{"web.tls-key", "FILE", option_text, &server.key_file, .help = "and this key"},
		{"version", NULL, option_flag, &version, .help = "show the version"},
		{0},
	};
	int status;

	if (!options_read(argc, argv, about, rows, &status))
		return status;
	if (!version)
		return run(&server, &site);
	puts("railscope-exporter " RAILSCOPE_VERSION);
	return fflush(stdout) ? EXIT_CANNOT_RUN : EXIT_FINE;
}
