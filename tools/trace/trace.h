/* The subcommands of `railscope trace`, called as those of tools/commands.h are. */
#pragma once

int record_main(int argc, char **argv);
int show_main(int argc, char **argv);
int export_main(int argc, char **argv);
