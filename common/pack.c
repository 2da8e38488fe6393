#include "common/pack.h"

#include <stdlib.h>
#include <zlib.h>

#include "common/abridge.h"
#include "common/tame.h"
#include "plugin/util/numbers.h"

struct section_head {
	uint32_t tag; /* its place in `sections`, from 1 */
	uint32_t element_bytes;
	uint32_t count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes names */
#define AT(member)     offsetof(struct state_snapshot, member)
#define MEMBER(member) (((struct state_snapshot *)0)->member)
#define HEAD(member, first_table) \
	{ \
		AT(member), AT(member.first_table) - AT(member), 1, 0 \
	}
#define TABLE(member, count) \
	{ \
		AT(member), sizeof(MEMBER(member)[0]), COUNT_OF(MEMBER(member)), AT(count) \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* Stored evidence depends on the order: append. */
static const struct section {
	size_t offset;
	size_t element_bytes;
	size_t most;
	size_t count_offset; /* of a uint32_t; 0 where there is always one */
} sections[] = {
	{AT(header), sizeof(struct state_header), 1, 0},
	HEAD(survey, waits),
	HEAD(activity, rails),
	HEAD(abort, waits),
	TABLE(rails, header.rail_count),
	TABLE(rail_slots, header.rail_slot_count),
	TABLE(comm_slots, header.comm_slot_count),
	TABLE(survey.waits, survey.wait_count),
	TABLE(survey.paths, survey.path_count),
	TABLE(activity.rails, activity.rail_count),
	TABLE(activity.comms, activity.comm_count),
	TABLE(activity.collectives, activity.collectives_count),
	TABLE(abort.waits, abort.wait_count),
	TABLE(events, event_count),
	TABLE(nic_notes, nic_note_count),
};

enum {
	SECTION_COUNT = COUNT_OF(sections),
	UNPACKED_BYTES_MOST = 4 * sizeof(struct state_snapshot)
};

static uint32_t count_of(const struct state_snapshot *snapshot, const struct section *section)
{
	return section->count_offset
		       ? *(const uint32_t *)((const char *)snapshot + section->count_offset)
		       : 1;
}

static void append(GByteArray *to, const void *bytes, size_t size)
{
	g_byte_array_append(to, bytes, (unsigned)size);
}

GByteArray *evidence_new(void)
{
	return g_byte_array_append(g_byte_array_new(), (const void *)EVIDENCE_MAGIC,
				   EVIDENCE_MAGIC_BYTES);
}

void pack_host(GByteArray *evidence, const struct host_report *report)
{
	append(evidence, &(struct record_head){RECORD_HOST, sizeof(*report)},
	       sizeof(struct record_head));
	append(evidence, report, sizeof(*report));
}

static GByteArray *write_sections(const struct state_snapshot *snapshot)
{
	GByteArray *plain = g_byte_array_new();

	for (uint32_t i = 0; i < SECTION_COUNT; i++) {
		const struct section *section = &sections[i];
		struct section_head head = {i + 1, (uint32_t)section->element_bytes,
					    count_of(snapshot, section)};

		append(plain, &head, sizeof(head));
		append(plain, (const char *)snapshot + section->offset,
		       head.count * section->element_bytes);
	}
	return plain;
}

void pack_snapshot(GByteArray *evidence, const struct state_snapshot *snapshot)
{
	g_autoptr(GByteArray) plain = write_sections(snapshot);
	uLongf size = compressBound(plain->len);
	g_autofree Bytef *packed = g_malloc(size);
	struct pack_label label = {
		.process = snapshot->header.self.process,
		.read_at = snapshot->read_at,
		.last_life = last_life(&snapshot->header),
		.owner = snapshot->owner,
		.unpacked_bytes = plain->len,
		.liveness = (uint8_t)snapshot->liveness,
		.in_place = snapshot->in_place,
		.was_stopped = snapshot->was_stopped,
		.abridged = snapshot->abridged,
	};

	if (compress2(packed, &size, plain->data, plain->len, Z_DEFAULT_COMPRESSION) != Z_OK)
		g_error("out of memory");
	memcpy(label.job_id, snapshot->header.job_id, sizeof(label.job_id));
	append(evidence, &(struct record_head){RECORD_PROCESS, (uint32_t)(sizeof(label) + size)},
	       sizeof(struct record_head));
	append(evidence, &label, sizeof(label));
	append(evidence, packed, size);
}

static struct state_snapshot *copy_of(const struct state_snapshot *snapshot)
{
	struct state_snapshot *copy = snapshot_new();

	if (!copy)
		g_error("out of memory");
	memcpy(copy, snapshot, AT(header));
	copy->event_count = snapshot->event_count;
	copy->nic_note_count = snapshot->nic_note_count;
	for (const struct section *it = sections; it < sections + SECTION_COUNT; it++)
		memcpy((char *)copy + it->offset, (const char *)snapshot + it->offset,
		       count_of(snapshot, it) * it->element_bytes);
	return copy;
}

void pack_abridged(GByteArray *evidence, const struct state_snapshot *snapshot)
{
	struct state_snapshot *copy = copy_of(snapshot);
	unsigned start = evidence->len;

	for (unsigned most = ABRIDGE_FROM;; most = most * 3 / 4) {
		abridge(copy, most);
		pack_snapshot(evidence, copy);
		if (evidence->len - start <= PACK_BYTES_MOST || !most)
			break;
		g_byte_array_set_size(evidence, start);
	}
	free(copy);
}

struct bytes {
	const uint8_t *at;
	size_t left;
};

/* NULL if there are not so many. */
static const uint8_t *take(struct bytes *from, uint64_t size)
{
	if (size > from->left)
		return NULL;
	from->at += size;
	from->left -= size;
	return from->at - size;
}

static bool take_struct(struct bytes *from, void *into, size_t size)
{
	const uint8_t *bytes = take(from, size);

	if (bytes)
		memcpy(into, bytes, size);
	return bytes;
}

static void copy_known(void *into, size_t room, const void *from, size_t size)
{
	memcpy(memset(into, 0, room), from, MIN(room, size));
}

static bool read_sections(struct bytes plain, struct state_snapshot *snapshot)
{
	uint32_t counts[SECTION_COUNT] = {0};
	struct section_head head;

	for (const struct section *it = sections; it < sections + SECTION_COUNT; it++)
		memset((char *)snapshot + it->offset, 0, it->element_bytes);
	while (take_struct(&plain, &head, sizeof(head))) {
		const uint8_t *elements = take(&plain, (uint64_t)head.count * head.element_bytes);

		if (!elements)
			return false;
		if (head.tag - 1 >= SECTION_COUNT)
			continue;

		const struct section *section = &sections[head.tag - 1];

		if (counts[head.tag - 1] || head.count > section->most)
			return false;
		counts[head.tag - 1] = head.count;
		for (size_t i = 0; i < head.count; i++)
			copy_known((char *)snapshot + section->offset + i * section->element_bytes,
				   section->element_bytes, elements + i * head.element_bytes,
				   head.element_bytes);
	}
	for (size_t i = 0; i < SECTION_COUNT; i++)
		if (sections[i].count_offset)
			*(uint32_t *)((char *)snapshot + sections[i].count_offset) = counts[i];
	return !plain.left && snapshot->header.magic == STATE_MAGIC;
}

static bool unpack(struct bytes payload, struct state_snapshot *snapshot)
{
	struct pack_label label;

	if (!take_struct(&payload, &label, sizeof(label)) ||
	    label.unpacked_bytes > UNPACKED_BYTES_MOST || label.liveness >= LIVENESS_COUNT)
		return false;

	uLongf size = label.unpacked_bytes;
	g_autofree Bytef *plain = g_malloc(size + 1);

	snapshot->read_at = label.read_at;
	snapshot->owner = label.owner;
	snapshot->liveness = label.liveness;
	snapshot->in_place = label.in_place;
	snapshot->was_stopped = label.was_stopped;
	snapshot->abridged = label.abridged;
	return uncompress(plain, &size, payload.at, payload.left) == Z_OK &&
	       read_sections((struct bytes){plain, size}, snapshot) && snapshot_tame(snapshot);
}

static void visit_host(struct bytes payload, const struct evidence_visitor *visitor)
{
	struct host_report report;

	copy_known(&report, sizeof(report), payload.at, payload.left);
	report.name[sizeof(report.name) - 1] = report.error[sizeof(report.error) - 1] = '\0';
	visitor->host(visitor->context, &report);
}

bool is_evidence(const void *bytes, size_t size)
{
	return size >= EVIDENCE_MAGIC_BYTES && !memcmp(bytes, EVIDENCE_MAGIC, EVIDENCE_MAGIC_BYTES);
}

bool evidence_read(const void *bytes, size_t size, const struct evidence_visitor *visitor)
{
	/* One for all calls, or each of a thousand answers would fault its pages in anew. */
	static struct state_snapshot snapshot;
	struct bytes rest = {bytes, size};
	struct record_head head;
	bool whole = true;

	if (!is_evidence(bytes, size))
		return false;
	take(&rest, EVIDENCE_MAGIC_BYTES);
	while (take_struct(&rest, &head, sizeof(head))) {
		struct bytes payload = {take(&rest, head.bytes), head.bytes};

		if (!payload.at)
			return false;
		if (head.kind == RECORD_HOST)
			visit_host(payload, visitor);
		else if (head.kind == RECORD_PROCESS && unpack(payload, &snapshot))
			visitor->process(visitor->context, &snapshot);
		else
			whole &= head.kind != RECORD_PROCESS;
	}
	return whole && !rest.left;
}
