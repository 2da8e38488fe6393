/* Where things lie in a state file of this version or of an earlier one, and how to read them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "state_file.h"

struct table {
	size_t offset;
	size_t record_bytes;
};

struct layout {
	size_t file_bytes;
	size_t header_bytes;
	struct table rails;
	struct table rail_slots;
	struct table comm_slots;
	struct survey_layout {
		struct table head;
		struct table waits;
		struct table paths;
	} surveys[2];
	struct table events;
};

/* Puts a table at the end of the file so far. */
static inline struct table layout_append(struct layout *layout, size_t record_bytes, size_t count)
{
	struct table table = {layout->file_bytes, record_bytes};

	layout->file_bytes += record_bytes * count;
	return table;
}

static inline void layout_pad(struct layout *layout)
{
	layout->file_bytes = roundup(layout->file_bytes, (size_t)STATE_SLOT_ALIGNMENT);
}

#define LAYOUT_SIZES(version, ...) [version] = {__VA_ARGS__},

/* Returns false for a version that this build does not know. */
static inline bool layout_find(uint32_t version, struct layout *layout)
{
	static const struct sizes {
		size_t header, rail, rail_slot, comm_slot, wait, path, event;
	} sizes_by_version[] = {STATE_LAYOUTS(LAYOUT_SIZES)};

	if (!version || version > STATE_VERSION)
		return false;

	const struct sizes *sizes = &sizes_by_version[version];

	layout->file_bytes = layout->header_bytes = sizes->header;
	layout->rails = layout_append(layout, sizes->rail, STATE_RAILS);
	layout_pad(layout);
	layout->rail_slots = layout_append(layout, sizes->rail_slot, STATE_RAIL_SLOTS);
	layout->comm_slots = layout_append(layout, sizes->comm_slot, STATE_COMM_SLOTS);
	for (unsigned i = 0; i < 2; i++) {
		layout->surveys[i].head =
			layout_append(layout, offsetof(struct state_survey, waits), 1);
		layout->surveys[i].waits = layout_append(layout, sizes->wait, STATE_WAITS);
		layout->surveys[i].paths = layout_append(layout, sizes->path, STATE_PATHS);
	}
	layout->events = layout_append(layout, sizes->event, STATE_EVENTS);
	layout_pad(layout);
	return true;
}

/* Reads a table's first records into ones of `size` bytes. What the file's lack reads as zero. */
static inline bool table_read(int fd, struct table table, void *records, size_t size, size_t count)
{
	size_t bytes = count * table.record_bytes;

	if (pread(fd, records, bytes, (off_t)table.offset) != (ssize_t)bytes)
		return false;
	/* Shorter records are moved to their places from the last one down, so that none is lost.
	 */
	for (size_t i = count; table.record_bytes < size && i-- > 0;) {
		char *record = (char *)records + i * size;

		memmove(record, (char *)records + i * table.record_bytes, table.record_bytes);
		memset(record + table.record_bytes, 0, size - table.record_bytes);
	}
	return true;
}

#define TABLE_READ(fd, table, array, count) table_read(fd, table, array, sizeof((array)[0]), count)
