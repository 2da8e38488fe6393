#include "tools/why/silent_hosts.h"

enum { NAMES_TOLD = 8, CAUSES_TOLD = 4 };

void evidence_add_silent_host(struct evidence *evidence, const char *name, const char *error)
{
	g_hash_table_insert(evidence->silent_hosts, g_strdup(text_safe(name, SIZE_MAX).s),
			    g_strdup(text_safe(error, SIZE_MAX).s));
}

static int is_same_host(void *a, void *error, void *b)
{
	size_t length = MIN(strlen(a), strlen(b));
	const char *longer = strlen(a) > length ? a : b;

	(void)error;
	return !g_ascii_strncasecmp(a, b, length) && (!longer[length] || longer[length] == '.');
}

void evidence_excuse_host(struct evidence *evidence, const char *name)
{
	g_hash_table_foreach_remove(evidence->silent_hosts, is_same_host, (void *)name);
}

const char *silence_of(const struct evidence *evidence, const char *name)
{
	return g_hash_table_find(evidence->silent_hosts, is_same_host, (void *)name);
}

static int by_cause_and_name(const void *a, const void *b, void *errors)
{
	return strcmp(g_hash_table_lookup(errors, a), g_hash_table_lookup(errors, b))
		       ?: strverscmp(a, b);
}

static GList *names_in_order(GHashTable *errors)
{
	return g_list_sort_with_data(g_hash_table_get_keys(errors), by_cause_and_name, errors);
}

GPtrArray *list_silent_hosts(const struct evidence *evidence)
{
	g_autoptr(GList) names = names_in_order(evidence->silent_hosts);
	GPtrArray *lines = new_lines();
	const GList *it = names;

	while (it && lines->len < CAUSES_TOLD) {
		const char *error = g_hash_table_lookup(evidence->silent_hosts, it->data);
		g_autoptr(GString) hosts = g_string_new(NULL);
		unsigned count = 0;

		for (; it && !strcmp(error, g_hash_table_lookup(evidence->silent_hosts, it->data));
		     it = it->next)
			if (count++ < NAMES_TOLD)
				g_string_append_printf(hosts, "%s%s", hosts->len ? ", " : "",
						       (char *)it->data);
		if (count > NAMES_TOLD)
			g_string_append_printf(hosts, " and %u more", count - NAMES_TOLD);
		add_line(lines, "No evidence from %s: %s.", hosts->str, error);
	}
	if (it)
		add_line(lines, "No evidence from %u more hosts, which --json lists.",
			 g_list_length((GList *)it));
	return lines;
}

json_t *silent_hosts_json(const struct evidence *evidence)
{
	g_autoptr(GList) names = names_in_order(evidence->silent_hosts);
	json_t *array = json_array();

	for (const GList *it = names; it; it = it->next)
		json_array_append_new(
			array, json_pack("{s:s, s:s}", "host", it->data, "error",
					 g_hash_table_lookup(evidence->silent_hosts, it->data)));
	return array;
}
