#include "plugin/util/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/util/parse.h"

/* Each copy points to the one before, so that a leak checker finds them all in use. */
static struct copy {
	struct copy *earlier;
	char *entries[];
} * latest;

static bool replace(const char *added, const char *removed)
{
	char **old = environ;
	size_t count = 0;

	while (old && old[count])
		count++;

	struct copy *copy = calloc(1, sizeof(*copy) + (count + 2) * sizeof(*old));

	if (!copy)
		return false;

	char **next = copy->entries;

	if (added)
		*next++ = (char *)added;
	for (size_t i = 0; i < count; i++) {
		if (old[i] != removed)
			*next++ = old[i];
	}
	copy->earlier = latest;
	latest = copy;
	__atomic_store_n(&environ, copy->entries, __ATOMIC_RELEASE);
	return true;
}

bool environment_add(const char *entry)
{
	return replace(entry, NULL);
}

void environment_remove(const char *entry)
{
	replace(NULL, entry);
}

struct line environment_text(const char *name)
{
	struct line raw = {0}, text = {0};

	line_add(&raw, "%s", getenv(name) ?: "");
	line_add(&text, "%s", trim(raw.s));
	return text;
}

bool environment_is_on(const char *name)
{
	struct line value = environment_text(name);

	return value.length && !strchr("0fFnN", *value.s) && strcasecmp(value.s, "off") != 0;
}

static bool lists(const char *list, const char *word)
{
	for (const char *entry = list; *entry; entry += strcspn(entry, ", ")) {
		entry += strspn(entry, ", ");
		if (strcspn(entry, ", ") == strlen(word) && !strncasecmp(entry, word, strlen(word)))
			return true;
	}
	return false;
}

/* Anything but a plain list, or a plain exclusion, counts as turning on all. */
bool environment_enables_protocol(const char *protocol)
{
	struct line text = environment_text("NCCL_PROTO");
	const char *list = text.s;

	if (!*list)
		return false;
	if (strpbrk(list, ";:"))
		return true;
	return *list == '^' ? !lists(list + 1, protocol) : lists(list, protocol);
}
