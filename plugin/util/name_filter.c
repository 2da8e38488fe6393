#include "plugin/util/name_filter.h"

#include <stdlib.h>
#include <string.h>

#include "plugin/util/environment.h"

#define SPACES	   " \t\r\n"
#define SEPARATORS ",;'\"" SPACES

/* NCCL takes an empty port, or -1, for any. Its rail and plane may follow, after further colons. */
static bool port_matches(const char *after_name, unsigned port)
{
	if (!port || *after_name != ':' || !strcspn(after_name + 1, ":" SEPARATORS))
		return true;

	long wanted = strtol(after_name + 1, NULL, 10);

	return wanted == -1 || wanted == (long)port;
}

bool name_filter_passes_port(const char *filter, const char *name, unsigned port)
{
	size_t name_length = port ? strcspn(name, ":") : strlen(name);

	if (!filter)
		return true;
	filter += strspn(filter, SEPARATORS);
	if (!*filter)
		return true;

	bool excludes = *filter == '^';
	bool whole = filter[excludes] == '=';

	for (const char *entry = filter + excludes + whole; *entry;
	     entry += strcspn(entry, SEPARATORS)) {
		entry += strspn(entry, SEPARATORS);
		entry += excludes && *entry == '^';
		entry += whole && *entry == '=';

		size_t length = strcspn(entry, ":" SEPARATORS);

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

bool name_filter_names(const char *filter, const char *name, unsigned port)
{
	struct line whole = {0};

	filter = filter ? filter + strspn(filter, SEPARATORS) : "";
	if (!*filter || *filter == '^')
		return false;
	line_add(&whole, "=%s", filter + (*filter == '='));
	return name_filter_passes_port(whole.s, name, port);
}

static const char *flaw_of(const char *filter)
{
	const char *names = filter + (*filter == '^');

	names += *names == '=';
	if (strpbrk(names, "*?["))
		return "has a wildcard, which matches no name. Write a prefix alone, as in eth";
	if (strpbrk(names, "'\""))
		return "has quotes. Railscope skips them, but NCCL itself takes them for part of a "
		       "name. Leave them out";
	if (strpbrk(names, ";" SPACES))
		return "has a space or a semicolon. Railscope reads it as a comma, but NCCL itself "
		       "takes it for part of a name. Put only commas between the names";
	if (strpbrk(names, "^="))
		return "has a ^ or = after its start, which NCCL takes for part of a name. Write "
		       "it once, for the whole list, as in ^=lo,docker0";
	return NULL;
}

void name_filter_warn(const char *variable)
{
	struct line filter = environment_text(variable);
	const char *flaw = flaw_of(filter.s);
	char shown[128];

	COPY_TEXT(shown, filter.s);
	if (flaw)
		log_warn("%s=%s %s.", variable, shown, flaw);
}
