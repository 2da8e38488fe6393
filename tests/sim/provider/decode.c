/* Puts the plugin's messages in words, for the story of a run. No check depends on it. */
#include "plugin/protocol/wire.h"
#include "tests/sim/provider/parts.h"

static const char *const kinds[UINT8_MAX + 1] = {
	[MESSAGE_PROBE] = "probe",     [MESSAGE_REBUFF] = "rebuff", [MESSAGE_REPLY] = "reply",
	[MESSAGE_RECORDS] = "records", [MESSAGE_ACK] = "ack",
};

static const char *const types[UINT8_MAX + 1] = {
	[RECORD_REQUEST] = "request", [RECORD_RESPONSE] = "response", [RECORD_CLOSE] = "close",
	[RECORD_KEYS] = "keys",	      [RECORD_ADVERT] = "advert",     [RECORD_EAGER] = "eager",
	[RECORD_SIZE] = "size",	      [RECORD_LANDED] = "landed",     [RECORD_FENCE] = "fence",
	[RECORD_EPOCH] = "epoch",     [RECORD_FAREWELL] = "farewell", [RECORD_REKEY] = "rekey",
	[RECORD_WRITER] = "writer",   [RECORD_CREDIT] = "credit",     [RECORD_ASK] = "ask",
};

static const char *or_unknown(const char *name)
{
	return name ? name : "unknown";
}

const char *message_text(const void *bytes, size_t size)
{
	static struct line line;
	const struct header *header = bytes;

	line.length = 0;
	line_add(&line, "%s, %zu bytes, flags %#x, ack %u", or_unknown(kinds[header->kind]), size,
		 header->flags, header->ack);
	if (header->kind != MESSAGE_RECORDS)
		return line.s;
	line_add(&line, ", packet %u:", header->sequence);
	for (size_t at = sizeof(*header); at < size;) {
		const struct record *record = (const void *)((const char *)bytes + at);

		line_add(&line, " %s(%#x,%u)", or_unknown(types[record->type]), record->subject,
			 record->detail);
		at += roundup(MAX(record->size, sizeof(*record)), RECORD_ALIGNMENT);
	}
	return line.s;
}
