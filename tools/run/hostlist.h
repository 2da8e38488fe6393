/* Lists of hosts as Slurm and pdsh write them: login,node[01-04,07],rack[1-2]n[1-4]. */
#pragma once

#include <stdbool.h>

enum { HOSTS_MAX = 65536 };

struct hostlist {
	char **names;
	int count;
};

/* False, and an empty list, if the text is malformed or names more than HOSTS_MAX. */
bool hostlist_parse(struct hostlist *list, const char *text);
void hostlist_free(struct hostlist *list);

/* The index of that host, with or without its domain, or -1. */
int hostlist_find(const struct hostlist *list, const char *host);
