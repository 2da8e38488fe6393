#include "plugin/protocol/wire.h"

/* The tests build a plugin of another version by setting this. */
#ifndef WIRE_VERSION
#define WIRE_VERSION 3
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
	cursor_put_byte(cursor, introduction->standby_count);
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
	introduction->standby_count = cursor_get_byte(cursor);
	if (introduction->standby_count >= introduction->rail_count ||
	    introduction->rail_count > DEVICE_RAILS_MAX)
		return false;
	for (unsigned i = 0; i < introduction->rail_count; i++) {
		cursor_get_address(cursor, &introduction->rails[i].address);
		cursor_get_text(cursor, introduction->rails[i].name, RAIL_NAME_BYTES);
	}
	return !cursor->overrun;
}

bool controls_well_formed(const void *bytes, size_t size)
{
#define CONTROL_SIZE_OF(type, layout) [CONTROL_##type] = sizeof(struct layout),
	static const uint16_t shortest[CONTROL_TYPE_COUNT] = {CONTROL_MESSAGES(CONTROL_SIZE_OF)};
	size_t at = 0;

	while (at + sizeof(struct control) <= size) {
		const struct control *control = (const void *)((const char *)bytes + at);

		if (!control->type || control->type >= CONTROL_TYPE_COUNT ||
		    control->size < shortest[control->type])
			return false;
		at += roundup((size_t)control->size, CONTROL_ALIGNMENT);
	}
	return at == size;
}

bool control_read_address(const struct control *control, size_t layout_size,
			  struct address *address)
{
	size_t size = control->size - layout_size;

	if (size > ADDRESS_BYTES_MAX)
		return false;
	*address = (struct address){.size = (uint8_t)size};
	memcpy(address->bytes, (const char *)control + layout_size, size);
	return true;
}
