/*
 * Lists of hosts, as Slurm, pdsh, MPI, PBS, LSF and Grid Engine write them. docs/preflight.md has
 * the forms. Slots, ports, users and comments are dropped, and each host is listed once.
 */
#pragma once

#include <stdbool.h>

#include "common/text.h"

enum { HOSTS_MAX = 65536 };

struct hostlist {
	char **names; /* host names and addresses; none begins with '-' or needs a shell's quotes */
	int count;
	struct text error; /* why hostlist_parse() failed */
};

/*
 * `text` is a list, or the path of a file that holds one. Returns false, with an empty list and its
 * `error`, if that is malformed or names no host or more than HOSTS_MAX.
 */
bool hostlist_parse(struct hostlist *list, const char *text);
/* Only names and ranges between commas, as of rails. A name may end in a port: mlx5_[0-1]:2. */
bool hostlist_parse_names(struct hostlist *list, const char *text);
void hostlist_free(struct hostlist *list);

/* The index of that host, with or without its domain, or -1. */
int hostlist_find(const struct hostlist *list, const char *host);

bool host_is_address(const char *host);

/* As Slurm writes them: gpu[01-03,07],login. It sorts `names`. The caller frees the result. */
char *hostlist_format(const char **names, size_t count);
