#include "plugin/protocol/wire.h"

/* The tests build a plugin of another version by setting this. */
#ifndef WIRE_VERSION
#define WIRE_VERSION 2
#endif

const uint8_t wire_version = WIRE_VERSION;

uint64_t wire_proof(uint64_t token, int64_t stamp, enum message_kind kind)
{
	return scramble(scramble(token ^ (uint64_t)stamp) + kind) ^ token;
}

void cursor_put_introduction(struct cursor *cursor, const struct introduction *introduction)
{
	const struct identity *identity = &introduction->identity;

	cursor_put(cursor, &introduction->token, sizeof(introduction->token));
	cursor_put(cursor, &identity->process, sizeof(identity->process));
	cursor_put(cursor, &identity->rank, sizeof(identity->rank));
	cursor_put(cursor, &identity->pid, sizeof(identity->pid));
	cursor_put_text(cursor, identity->host, sizeof(identity->host));
	cursor_put_byte(cursor, introduction->rail_count);
	for (unsigned i = 0; i < introduction->rail_count; i++) {
		cursor_put_address(cursor, &introduction->rails[i].address);
		cursor_put_text(cursor, introduction->rails[i].name, RAIL_NAME_BYTES);
	}
}

bool cursor_get_introduction(struct cursor *cursor, struct introduction *introduction)
{
	struct identity *identity = &introduction->identity;

	cursor_get(cursor, &introduction->token, sizeof(introduction->token));
	cursor_get(cursor, &identity->process, sizeof(identity->process));
	cursor_get(cursor, &identity->rank, sizeof(identity->rank));
	cursor_get(cursor, &identity->pid, sizeof(identity->pid));
	cursor_get_text(cursor, identity->host, sizeof(identity->host));
	introduction->rail_count = cursor_get_byte(cursor);
	if (!introduction->rail_count || introduction->rail_count > DEVICE_RAILS_MAX)
		return false;
	for (unsigned i = 0; i < introduction->rail_count; i++) {
		cursor_get_address(cursor, &introduction->rails[i].address);
		cursor_get_text(cursor, introduction->rails[i].name, RAIL_NAME_BYTES);
	}
	return !cursor->overrun;
}

bool records_well_formed(const void *bytes, size_t size)
{
	static const uint16_t shortest[RECORD_TYPE_COUNT] = {
		[RECORD_REQUEST] = sizeof(struct handshake_record),
		[RECORD_RESPONSE] = sizeof(struct handshake_record),
		[RECORD_CLOSE] = sizeof(struct close_record),
		[RECORD_KEYS] = sizeof(struct record),
		[RECORD_ADVERT] = sizeof(struct advert_record),
		[RECORD_EAGER] = sizeof(struct eager_record),
		[RECORD_SIZE] = sizeof(struct size_record),
		[RECORD_LANDED] = sizeof(struct record),
		[RECORD_FENCE] = sizeof(struct record),
		[RECORD_EPOCH] = sizeof(struct record),
		[RECORD_FAREWELL] = sizeof(struct record),
		[RECORD_WRITER] = sizeof(struct record),
		[RECORD_REKEY] = sizeof(struct rekey_record),
		[RECORD_CREDIT] = sizeof(struct credit_record),
		[RECORD_ASK] = sizeof(struct record),
	};
	size_t at = 0;

	while (at + sizeof(struct record) <= size) {
		const struct record *record = (const void *)((const char *)bytes + at);

		if (!record->type || record->type >= RECORD_TYPE_COUNT ||
		    record->size < shortest[record->type])
			return false;
		at += roundup((size_t)record->size, RECORD_ALIGNMENT);
	}
	return at == size;
}
