#include "tools/trace/trace.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "tools/commands.h"

static const struct subcommand {
	const char *name;
	char *title;
	int (*run)(int argc, char **argv);
	const char *summary;
} subcommands[] = {
	{"record", "railscope trace record", record_main,
	 "record a command, or the jobs that are running on this host"},
	{"show", "railscope trace show", show_main,
	 "print each connection's timeline, and the slowest stages"},
	{"export", "railscope trace export", export_main, "write Trace Event JSON for Perfetto"},
};

static int print_help(void)
{
	puts("Usage: railscope trace record|show|export [OPTION]...\n"
	     "Record Railscope's LTTng events, and read them.\n");
	for (size_t i = 0; i < G_N_ELEMENTS(subcommands); i++)
		printf("  %-7s %s\n", subcommands[i].name, subcommands[i].summary);
	puts("\nEach has its own --help. 'railscope why TRACE' says why a recorded job is stuck.");
	return EXIT_FINE;
}

int trace_main(int argc, char **argv)
{
	if (argc < 2)
		return usage_error("say which: record, show or export");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
		return print_help();
	for (size_t i = 0; i < G_N_ELEMENTS(subcommands); i++) {
		if (strcmp(argv[1], subcommands[i].name) != 0)
			continue;
		argv[1] = program_invocation_short_name = subcommands[i].title;
		return subcommands[i].run(argc - 1, argv + 1);
	}
	return usage_error("'%s' is none of record, show and export",
			   text_safe(argv[1], SIZE_MAX).s);
}
