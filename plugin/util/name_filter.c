#include "plugin/util/name_filter.h"

#include <string.h>

bool name_filter_passes(const char *filter, const char *name)
{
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

		if (length && strncmp(entry, name, length) == 0 && !(whole && name[length]))
			return !excludes;
	}
	return excludes;
}
