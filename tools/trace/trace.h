/* The subcommands of `railscope trace`, called as those of tools/commands.h are. */
#ifndef RAILSCOPE_TOOLS_TRACE_TRACE_H
#define RAILSCOPE_TOOLS_TRACE_TRACE_H

int record_main(int argc, char **argv);
int show_main(int argc, char **argv);
int export_main(int argc, char **argv);

#endif
