#include "tools/trace/provider_errors.h"

#include "order.h"
#include "tools/trace/words.h"

static unsigned hash_error(const void *data)
{
	const struct rail_error *error = data;

	return g_int64_hash(&error->who.process) + g_str_hash(error->report.rail) +
	       (unsigned)error->report.vendor_code;
}

static int same_error(const void *a, const void *b)
{
	const struct rail_error *first = a, *second = b;

	return first->who.process == second->who.process &&
	       is_same_provider_error(&first->report, &second->report);
}

GHashTable *rail_errors_new(void)
{
	return g_hash_table_new_full(hash_error, same_error, g_free, NULL);
}

void rail_errors_add(GHashTable *errors, const struct rail_error *error)
{
	struct rail_error *known = g_hash_table_lookup(errors, error);

	if (!known) {
		g_hash_table_add(errors, g_memdup2(error, sizeof(*error)));
		return;
	}

	int64_t first_time = MIN(known->first_time, error->first_time);

	if (error->last_time > known->last_time)
		*known = *error;
	known->first_time = first_time;
}

static int earliest_first(const void *a, const void *b)
{
	const struct rail_error *first = *(struct rail_error *const *)a;
	const struct rail_error *second = *(struct rail_error *const *)b;

	return ORDER(first->first_time, second->first_time)
		       ?: compare_identities(&first->who, &second->who);
}

GPtrArray *rail_errors_in_order(GHashTable *errors)
{
	GPtrArray *sorted = g_ptr_array_new();
	GHashTableIter iterator;
	void *error;

	g_hash_table_iter_init(&iterator, errors);
	while (g_hash_table_iter_next(&iterator, &error, NULL))
		g_ptr_array_add(sorted, error);
	g_ptr_array_sort(sorted, earliest_first);
	return sorted;
}

static struct text times_text(const struct rail_error *error)
{
	if (error->first_time / NS_PER_S == error->last_time / NS_PER_S)
		return text_format("at %s", utc_text(error->last_time).s);
	return text_format("first at %s and last at %s", utc_text(error->first_time).s,
			   utc_text(error->last_time).s);
}

char *rail_error_sentence(const struct rail_error *error)
{
	const struct provider_report *report = &error->report;

	return g_strdup_printf("Rail %s of %s, %s: %s failed: %s (error %d, vendor code %d)%s%s",
			       TEXT_FIELD(report->rail).s, full_name(&error->who).s,
			       times_text(error).s, TEXT_FIELD(report->operation).s,
			       TEXT_FIELD(report->error_text).s, report->error, report->vendor_code,
			       report->vendor_text[0] ? ": " : ".",
			       TEXT_FIELD(report->vendor_text).s);
}

json_t *provider_report_json(const struct provider_report *report)
{
	return json_pack("{s:s, s:s, s:s, s:i, s:s, s:i, s:s}", "comm", text_id(report->comm).s,
			 "rail", TEXT_FIELD(report->rail).s, "operation",
			 TEXT_FIELD(report->operation).s, "error", report->error, "error_text",
			 TEXT_FIELD(report->error_text).s, "vendor_code", report->vendor_code,
			 "vendor_text", TEXT_FIELD(report->vendor_text).s);
}

json_t *rail_error_json(const struct rail_error *error)
{
	json_t *object = provider_report_json(&error->report);

	json_object_set_new(object, "at", identity_json(&error->who));
	json_object_set_new(object, "first_time_ns", json_integer(error->first_time));
	json_object_set_new(object, "last_time_ns", json_integer(error->last_time));
	return object;
}
