/*
 * The subcommands of `railscope`. Each gets its own arguments with argv[0] set to "railscope NAME",
 * which getopt_long(), warn() and warnx() put before their messages, and returns an exit status.
 * Each answers --help on stdout, and --json where it reports.
 */
#pragma once

#include "common/options.h"

int demo_main(int argc, char **argv);
int bench_main(int argc, char **argv);
int info_main(int argc, char **argv);
int check_main(int argc, char **argv);
int top_main(int argc, char **argv);
int why_main(int argc, char **argv);
int trace_main(int argc, char **argv);
