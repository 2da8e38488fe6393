/* railscope trace export */
#include <err.h>
#include <getopt.h>
#include <unistd.h>

#include "tools/commands.h"
#include "tools/trace/input.h"
#include "tools/trace/perfetto.h"
#include "tools/trace/trace.h"
#include "tools/trace/words.h"

static const char help[] =
	"Usage: railscope trace export [OPTION]... TRACE...\n"
	"Write traces as Trace Event JSON, which Perfetto opens: a track for each connection's\n"
	"end and for each rail. Times are as each host's clock had them.\n"
	"\n"
	"  -o, --output FILE   write to FILE instead of standard output\n"
	"      --progress      show progress even if stderr is no terminal\n"
	"\n"
	"Exit status: 0 written, 1 a trace was damaged, 2 there was nothing to write.\n";

struct export
{
	struct input input;
	const char *output; /* NULL for stdout */
	FILE *stream;
	struct perfetto *writer;
};

/* Returns -1 to go on, or an exit status. */
static int parse_options(struct export *export, int argc, char **argv)
{
	static const struct option options[] = {
		{"output", required_argument, NULL, 'o'},
		{"progress", no_argument, NULL, 'p'},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0},
	};

	for (int option; (option = getopt_long(argc, argv, "o:h", options, NULL)) != -1;) {
		if (option == 'o')
			export->output = optarg;
		else if (option == 'p')
			export->input.always_show_progress = true;
		else if (option == 'h')
			return fputs(help, stdout) < 0 ? EXIT_CANNOT_RUN : EXIT_FINE;
		else
			return usage_error(NULL);
	}
	if (optind == argc)
		return usage_error("name a trace's directory");
	if (!export->output && isatty(STDOUT_FILENO))
		return usage_error("give --output FILE, or redirect the output");
	return -1;
}

/* The file is opened for the first record, so that a bad trace leaves an older export alone. */
static void add_record(void *context, const struct trace_record *record)
{
	static char buffer[256 * 1024];
	struct export *export = context;

	if (!export->writer) {
		export->stream = export->output ? fopen(export->output, "we") : stdout;
		if (!export->stream)
			err(EXIT_CANNOT_RUN, "cannot write %s", path_text(export->output).s);
		setvbuf(export->stream, buffer, _IOFBF, sizeof(buffer));
		export->writer = perfetto_new(export->stream);
	}
	perfetto_add(export->writer, record);
}

/* main() checks stdout. */
static bool finish(struct export *export)
{
	perfetto_finish(export->writer);
	if (!export->output)
		return true;

	bool failed = ferror(export->stream);

	if (fclose(export->stream) || failed) {
		warn("cannot write %s", path_text(export->output).s);
		return false;
	}
	return true;
}

int export_main(int argc, char **argv)
{
	struct export export = {.input = {.record = add_record, .context = &export}};
	int status = parse_options(&export, argc, argv);

	if (status >= 0)
		return status;

	bool ok = input_read_traces(&export.input, argv + optind, argc - optind);

	if (export.writer && !finish(&export))
		ok = false;
	status = export.input.damaged ? EXIT_PROBLEM : EXIT_FINE;
	input_release(&export.input);
	return ok ? status : EXIT_CANNOT_RUN;
}
