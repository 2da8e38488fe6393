#include "tools/why/names.h"

#include "tools/trace/words.h"

enum { RANGES_SHOWN = 8, HOSTS_SHOWN = 3 };

struct text ranks_text(const GArray *ranks)
{
	struct text text = text_format("rank%s", ranks->len == 1 ? "" : "s");
	const int *rank = (const int *)ranks->data;
	unsigned first = 0;

	for (unsigned shown = 0; first < ranks->len && shown < RANGES_SHOWN; shown++) {
		unsigned last = first;

		while (last + 1 < ranks->len && rank[last + 1] - 1 == rank[last])
			last++;
		text = text_format("%s%s %d", text.s, shown ? "," : "", rank[first]);
		if (last != first)
			text = text_format("%s%s%d", text.s, last == first + 1 ? ", " : "-",
					   rank[last]);
		first = last + 1;
	}
	return first < ranks->len ? text_format("%s and %u more", text.s, ranks->len - first)
				  : text;
}

struct text group_name(const GPtrArray *processes)
{
	if (processes->len == 1)
		return short_name(&((struct process *)processes->pdata[0])->id);

	GArray *ranks = g_array_new(false, false, sizeof(int));
	struct process *process;

	list_for_each (process, processes)
		if (process->id.rank >= 0)
			g_array_append_val(ranks, process->id.rank);

	struct text text = ranks->len && ranks->len == processes->len
				   ? ranks_text(ranks)
				   : count_text(processes->len, "process");

	g_array_unref(ranks);
	return text;
}

struct text hosts_text(const GPtrArray *processes)
{
	GHashTable *hosts = g_hash_table_new(g_str_hash, g_str_equal);
	struct text text = {""};
	struct process *process;

	list_for_each (process, processes)
		if (g_hash_table_add(hosts, process->id.host) &&
		    g_hash_table_size(hosts) <= HOSTS_SHOWN)
			text = text_format("%s%s%s", text.s, text.s[0] ? ", " : "",
					   TEXT_FIELD(process->id.host).s);
	if (g_hash_table_size(hosts) > HOSTS_SHOWN)
		text = text_format("%s and %u more", text.s,
				   g_hash_table_size(hosts) - HOSTS_SHOWN);
	g_hash_table_destroy(hosts);
	return text;
}

struct text group_full_name(const GPtrArray *processes)
{
	if (processes->len == 1)
		return full_name(&((struct process *)processes->pdata[0])->id);
	return text_format("%s (%s)", group_name(processes).s, hosts_text(processes).s);
}
