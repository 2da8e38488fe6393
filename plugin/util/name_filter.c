#include "plugin/util/name_filter.h"

#include <stdlib.h>
#include <string.h>

/* NCCL takes an empty port, or -1, for any. Its rail and plane may follow, after further colons. */
static bool port_matches(const char *after_name, unsigned port)
{
	if (!port || *after_name != ':' || !strcspn(after_name + 1, ",: "))
		return true;

	long wanted = strtol(after_name + 1, NULL, 10);

	return wanted == -1 || wanted == (long)port;
}

bool name_filter_passes_port(const char *filter, const char *name, unsigned port)
{
	size_t name_length = port ? strcspn(name, ":") : strlen(name);

	if (!filter)
		return true;
	filter += strspn(filter, " ");
	if (!*filter)
		return true;

	bool excludes = *filter == '^';
	bool whole = filter[excludes] == '=';

	for (const char *entry = filter + excludes + whole; *entry; entry += strcspn(entry, ",")) {
		entry += strspn(entry, ", ");

		size_t length = strcspn(entry, ",: ");

		if (length && strncmp(entry, name, length) == 0 &&
		    (!whole || length == name_length) && port_matches(entry + length, port))
			return !excludes;
	}
	return excludes;
}

bool name_filter_passes(const char *filter, const char *name)
{
	return name_filter_passes_port(filter, name, 0);
}
