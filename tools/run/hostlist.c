#include "tools/run/hostlist.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/run/allocate.h"

#define DIGITS		"0123456789"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz._-" DIGITS
#define SPACES		" \t"
#define SEPARATORS	",;+'\"" SPACES
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A host may be named once for each of its slots. */
enum { NAME_BYTES_MAX = 255, MENTIONS_MAX = 64 * HOSTS_MAX, FILE_BYTES_MAX = 64 << 20 };

struct parser {
	struct hostlist *list;
	void *known; /* a search tree of its names */
	int mentions;
	const char *flaw;
};

static bool refuse(struct parser *parser, const char *flaw)
{
	parser->flaw = flaw;
	return false;
}

bool host_is_address(const char *host)
{
	struct in6_addr address;

	return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

static int compare_names(const void *a, const void *b)
{
	return strcasecmp(a, b);
}

static bool add_name(struct parser *parser, const char *name)
{
	struct hostlist *list = parser->list;

	if (++parser->mentions > MENTIONS_MAX)
		return refuse(parser, "makes too many hosts");
	if (tfind(name, &parser->known, compare_names))
		return true;
	if (list->count == HOSTS_MAX)
		return refuse(parser, "makes too many hosts");
	list->names[list->count] = strdup(name);
	return (list->names[list->count] &&
		tsearch(list->names[list->count++], &parser->known, compare_names)) ||
	       refuse(parser, "does not fit in memory");
}

/* Reads "07" or "01-04", and leaves *text after it. */
static bool read_range(const char **text, long *first, long *last, int *width)
{
	char *rest;

	*text += strspn(*text, SPACES);
	if (!isdigit((unsigned char)**text))
		return false;
	*first = *last = strtol(*text, &rest, 10);
	*width = (int)(rest - *text);
	if (*rest == '-' && isdigit((unsigned char)rest[1]))
		*last = strtol(rest + 1, &rest, 10);
	*text = rest + strspn(rest, SPACES);
	return *first <= *last && *last <= INT32_MAX && **text && strchr(",]", **text);
}

/* NOLINTNEXTLINE(misc-no-recursion): each level lengthens the name, which is limited */
static bool expand(struct parser *parser, const char *start, const char *rest)
{
	size_t plain = strspn(rest, ":" NAME_CHARACTERS);
	struct text name = text_format("%s%s", start, text_safe(rest, plain).s);
	const char *at = rest + plain;
	const char *close = strchr(at, ']');

	if (strlen(name.s) > NAME_BYTES_MAX || strspn(name.s, "-.") ||
	    (*at ? *at != '[' || !close : !*name.s))
		return refuse(parser, "is no host's name or address");
	if (!*at)
		return add_name(parser, name.s);
	while (at++ < close) {
		long first;
		long last;
		int width;

		if (!read_range(&at, &first, &last, &width))
			return refuse(parser, "has no rising range such as [01-08,11]");
		for (long number = first; number <= last; number++)
			if (!expand(parser, text_format("%s%0*ld", name.s, width, number).s,
				    close + 1))
				return false;
	}
	return true;
}

/* Bare, or in brackets before a count of slots. It is kept in the form that the kernel shows. */
static bool read_ipv6(const char *entry, char name[INET6_ADDRSTRLEN])
{
	struct text bare = *entry == '[' ? text_safe(entry + 1, strcspn(entry + 1, "]"))
					 : text_safe(entry, SIZE_MAX);
	struct in6_addr address;

	return inet_pton(AF_INET6, bare.s, &address) == 1 &&
	       inet_ntop(AF_INET6, &address, name, INET6_ADDRSTRLEN);
}

/* What may follow a name: MPI's :8, Slurm's *8, and PBS's /0*8 or :ppn=8. */
static bool is_about_slots(const char *suffix)
{
	return !*suffix || isdigit((unsigned char)suffix[1]) ||
	       (*suffix == ':' && strchr(suffix, '='));
}

static bool read_host(struct parser *parser, char *entry)
{
	char address[INET6_ADDRSTRLEN];
	char *user_end = strchr(entry, '@');
	char *name = user_end ? user_end + 1 : entry;
	char *suffix = name + strcspn(name, ":*/");

	if (read_ipv6(name, address))
		return add_name(parser, address);
	if (!is_about_slots(suffix) || strstr(suffix, "::"))
		return refuse(parser, "is no host's name or address, and no file");
	*suffix = '\0';
	return expand(parser, "", name);
}

static size_t entry_length(const char *text)
{
	const char *end = text;

	for (bool bracketed = false; *end && (bracketed || !strchr(SEPARATORS, *end)); end++)
		if (*end == '[' || *end == ']')
			bracketed = *end == '[';
	return (size_t)(end - text);
}

/* Open MPI allows spaces around the = of slots=8. */
static void close_up_assignments(char *line)
{
	char *to = line;

	for (const char *from = line; *from; from++) {
		size_t gap = strspn(from, SPACES);

		if (gap && (from[gap] == '=' || (to > line && to[-1] == '=')))
			from += gap - 1;
		else
			*to++ = *from;
	}
	*to = '\0';
}

/* PBS lists a host's slots as in n1/0-3,6, and LSF and Grid Engine count them after its name. */
static bool is_count(const char *entry)
{
	return isdigit((unsigned char)*entry) && !entry[strspn(entry, DIGITS "-")];
}

static bool read_line(struct parser *parser, char *line, struct text *culprit)
{
	bool after_host = false;
	bool after_count = false;

	line[strcspn(line, "#")] = '\0';
	close_up_assignments(line);
	while (*(line += strspn(line, SEPARATORS))) {
		char *entry = line;

		line += entry_length(entry);
		if (*line)
			*line++ = '\0';
		*culprit = text_safe(entry, 64);
		/* The rest of a line of Grid Engine's is a queue and its processors. */
		if (after_count && strchr(entry, '@'))
			break;
		after_count = after_host && is_count(entry);
		if (after_count || (after_host && entry[strcspn(entry, ":=")] == '='))
			continue;
		if (!read_host(parser, entry))
			return false;
		after_host = true;
	}
	return true;
}

static void keep_name(void *name)
{
	(void)name;
}

/* `path` is NULL unless the text is a file's. */
static struct text read_lines(struct hostlist *list, char *text, const char *path)
{
	struct parser parser = {.list = list};
	struct text culprit;
	int number = 0;

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	while (text && !parser.flaw) {
		char *lines = strsep(&text, "\n");

		number++;
		while (lines && read_line(&parser, strsep(&lines, "\r"), &culprit))
			continue;
	}
	tdestroy(parser.known, keep_name);
	if (parser.flaw && path)
		return text_format("%s:%d: '%s' %s", text_safe(path, 200).s, number, culprit.s,
				   parser.flaw);
	if (parser.flaw)
		return text_format("'%s' %s", culprit.s, parser.flaw);
	return text_format("%s", list->count ? "" : "it names no host");
}

static struct text read_file(struct hostlist *list, const char *path)
{
	FILE *file = fopen(path, "re");
	char *text = must_allocate(FILE_BYTES_MAX + 1, 1);
	size_t size = file ? fread(text, 1, FILE_BYTES_MAX, file) : 0;
	struct text error;

	if (!file || ferror(file))
		error = text_format("cannot read %s: %s", text_safe(path, 200).s, strerror(errno));
	else if (size == FILE_BYTES_MAX || strlen(text) != size)
		error = text_format(
			"%s is too large, or is not plain text; save it as ASCII or UTF-8",
			text_safe(path, 200).s);
	else
		error = read_lines(list, text, path);
	if (file)
		fclose(file);
	free(text);
	return error;
}

/* pdsh marks a file with ^. A directory may well be named after a host. NULL if it is no path. */
static const char *path_in(const char *text)
{
	struct stat status;

	if (*text == '^')
		return text + 1;
	if (*text == '/' || *text == '.' || (!stat(text, &status) && !S_ISDIR(status.st_mode)))
		return text;
	return NULL;
}

bool hostlist_parse(struct hostlist *list, const char *text)
{
	char *copy = memcpy(must_allocate(strlen(text) + 1, 1), text, strlen(text) + 1);
	const char *path = path_in(text);

	*list = (struct hostlist){.names = must_allocate(HOSTS_MAX, sizeof(char *))};

	struct text error = path ? read_file(list, path) : read_lines(list, copy, NULL);

	free(copy);
	if (*error.s)
		hostlist_free(list);
	list->error = error;
	return !*error.s;
}

bool hostlist_parse_names(struct hostlist *list, const char *text)
{
	struct parser parser = {.list = list};

	*list = (struct hostlist){.names = must_allocate(HOSTS_MAX, sizeof(char *))};
	while (*(text += strspn(text, SEPARATORS)) &&
	       expand(&parser, "", text_safe(text, entry_length(text)).s))
		text += entry_length(text);
	tdestroy(parser.known, keep_name);
	if (parser.flaw)
		hostlist_free(list);
	return list->count;
}

void hostlist_free(struct hostlist *list)
{
	for (int i = 0; list->names && i < list->count; i++)
		free(list->names[i]);
	free(list->names);
	*list = (struct hostlist){0};
}

static bool is_short_for(const char *name, const char *full)
{
	size_t length = strlen(name);

	return !strncasecmp(name, full, length) && full[length] == '.' && !host_is_address(full);
}

int hostlist_find(const struct hostlist *list, const char *host)
{
	int found = -1;

	for (int i = 0; i < list->count; i++) {
		if (!strcasecmp(list->names[i], host))
			return i;
		if (found < 0 &&
		    (is_short_for(list->names[i], host) || is_short_for(host, list->names[i])))
			found = i;
	}
	return found;
}
