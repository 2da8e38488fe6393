#include "tools/run/hostlist.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"

/* White space too, so that a file of names, or what `scontrol show hostnames` prints, will do. */
#define SEPARATORS ", \t\r\n"

enum { NAME_BYTES_MAX = 255 };

/* The part of one entry that is still to be read, and the name so far. */
struct expansion {
	const char *next;
	const char *end;
	struct text name;
};

static bool add_name(struct hostlist *list, const char *name)
{
	if (!*name || list->count == HOSTS_MAX)
		return false;
	list->names[list->count] = strdup(name);
	return list->names[list->count++];
}

/* Reads "07" or "01-04", and leaves *text after it. */
static bool read_range(const char **text, long *first, long *last, int *width)
{
	char *rest;

	if (!isdigit((unsigned char)**text))
		return false;
	*first = *last = strtol(*text, &rest, 10);
	*width = (int)(rest - *text);
	if (*rest == '-' && isdigit((unsigned char)rest[1]))
		*last = strtol(rest + 1, &rest, 10);
	*text = rest;
	return *first <= *last && *last <= INT32_MAX;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level lengthens the name, which is limited */
static bool expand(struct hostlist *list, struct expansion part)
{
	size_t plain = strcspn(part.next, "[]" SEPARATORS);
	struct text name = text_format("%s%s", part.name.s, text_safe(part.next, plain).s);
	const char *at = part.next + plain;
	const char *close = memchr(at, ']', (size_t)(part.end - at));

	if (strlen(name.s) > NAME_BYTES_MAX || strpbrk(name.s, " ?"))
		return false;
	if (at == part.end)
		return add_name(list, name.s);
	if (*at != '[' || !close)
		return false;
	while (at < close) {
		long first;
		long last;
		int width;

		at++;
		if (!read_range(&at, &first, &last, &width) || (at != close && *at != ','))
			return false;
		for (long number = first; number <= last; number++)
			if (!expand(list, (struct expansion){
						  close + 1, part.end,
						  text_format("%s%0*ld", name.s, width, number)}))
				return false;
	}
	return true;
}

static const char *end_of_entry(const char *text)
{
	for (bool bracketed = false; *text && (bracketed || !strchr(SEPARATORS, *text)); text++)
		if (*text == '[' || *text == ']')
			bracketed = *text == '[';
	return text;
}

bool hostlist_parse(struct hostlist *list, const char *text)
{
	*list = (struct hostlist){.names = calloc(HOSTS_MAX, sizeof(char *))};
	text += strspn(text, SEPARATORS);
	while (list->names) {
		const char *end = end_of_entry(text);

		if (!expand(list, (struct expansion){.next = text, .end = end}))
			break;
		text = end + strspn(end, SEPARATORS);
		if (!*text)
			return true;
	}
	hostlist_free(list);
	return false;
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

	return !strncasecmp(name, full, length) && (!full[length] || full[length] == '.');
}

int hostlist_find(const struct hostlist *list, const char *host)
{
	for (int i = 0; i < list->count; i++)
		if (is_short_for(list->names[i], host) || is_short_for(host, list->names[i]))
			return i;
	return -1;
}
