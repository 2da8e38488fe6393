/* railscope trace export */
#include <err.h>
#include <unistd.h>

#include "common/options.h"
#include "tools/trace/input.h"
#include "tools/trace/perfetto.h"
#include "tools/trace/trace.h"
#include "tools/trace/words.h"

static const char about[] =
	"Usage: railscope trace export [OPTION]... TRACE...\n"
	"Write traces as Trace Event JSON, which Perfetto opens: a track for each connection's\n"
	"end and for each rail. Times are as each host's clock had them.\n"
	"Exit status: 0 written, 1 a trace was damaged, 2 there was nothing to write.\n";

struct export
{
	struct input input;
	const char *output; /* NULL for stdout */
	FILE *stream;
	struct perfetto *writer;
};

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
	const struct option_row rows[] = {
		{"output", "FILE", option_text, &export.output, .letter = 'o',
		 .help = "write to FILE instead of standard output"},
		PROGRESS_OPTION(&export.input.always_show_progress),
		{0},
	};
	int status;

	if (!input_read_options(argc, argv, about, rows, &status))
		return status;
	if (!export.output && isatty(STDOUT_FILENO))
		return usage_error("give --output FILE, or redirect the output");

	status = input_read_traces(&export.input, argv + optind, argc - optind);
	if (export.writer && !finish(&export))
		status = EXIT_CANNOT_RUN;
	input_release(&export.input);
	return status;
}
