#include "plugin/telemetry/provider_error.h"

#include <inttypes.h>

#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"

#define BLANKS " \t\r\n"

/* Each run of blanks and line breaks becomes one space: EFA's text has several lines. */
static void copy_as_one_line(char *to, size_t room, const char *from)
{
	size_t length = 0;

	for (from = from ?: ""; *(from += strspn(from, BLANKS)) && length + 2 < room;) {
		size_t word = strcspn(from, BLANKS);

		if (length)
			to[length++] = ' ';
		copy_printable(to + length, room - length, from, word);
		length += MIN(word, room - length - 1);
		from += word;
	}
	to[length] = '\0';
}

#define COPY_LINE(array, from) copy_as_one_line(array, sizeof(array), from)

struct provider_report provider_error_report(const struct provider_error *error)
{
	struct provider_report report = {
		.comm = error->comm, .error = error->error, .vendor_code = error->vendor_code};

	COPY_LINE(report.rail, error->rail);
	COPY_LINE(report.operation, error->operation);
	COPY_LINE(report.error_text, error->error_text);
	COPY_LINE(report.vendor_text, error->vendor_text);
	return report;
}

void provider_error_log(const struct provider_error *error, bool warn)
{
	struct provider_report report = provider_error_report(error);
	struct line vendor; /* the log has room for more of it than a report has */

	COPY_LINE(vendor.s, error->vendor_text);
	log_at(warn ? NCCL_LOG_WARN : NCCL_LOG_INFO, __FILE__, __LINE__,
	       "rail %s of communicator 0x%" PRIx64
	       ": %s failed: %s (error %d, vendor code %d)%s%s",
	       report.rail, report.comm, report.operation, report.error_text, report.error,
	       report.vendor_code, vendor.s[0] ? ": " : "", vendor.s);
}

/* The entry of the same error, or else an unused one, or else the one reported longest ago. */
static struct state_provider_error *entry_for(struct state_provider_error *table,
					      const struct provider_report *report)
{
	struct state_provider_error *oldest = table;

	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++) {
		if (is_same_provider_error(&table[i].report, report))
			return &table[i];
		if (table[i].number < oldest->number)
			oldest = &table[i];
	}
	return oldest;
}

/* Readers copy an entry from front to back, so it is written from back to front. */
void provider_error_keep(struct state_provider_error table[STATE_PROVIDER_ERRORS],
			 const struct provider_report *report)
{
	struct state_provider_error *entry = entry_for(table, report);
	bool repeats = entry->number && is_same_provider_error(&entry->report, report);
	uint64_t number = 1;

	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++)
		number = MAX(number, table[i].number + 1);
	__atomic_store_n(&entry->number_again, number, __ATOMIC_SEQ_CST);
	entry->report = *report;
	entry->last_time = clock_wall();
	if (!repeats)
		entry->first_time = entry->last_time;
	__atomic_store_n(&entry->number, number, __ATOMIC_RELEASE);
}
