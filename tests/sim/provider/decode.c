/* Puts the plugin's messages in words, for the story of a run. No check depends on it. */
#include "plugin/protocol/wire.h"
#include "tests/sim/provider/parts.h"

static const char *const kinds[UINT8_MAX + 1] = {
	[MESSAGE_PROBE] = "probe",   [MESSAGE_REJECT] = "reject", [MESSAGE_REPLY] = "reply",
	[MESSAGE_PACKET] = "packet", [MESSAGE_ACK] = "ack",
};

#define TYPE_NAME(type, layout) [CONTROL_##type] = #type,
static const char *const types[UINT8_MAX + 1] = {CONTROL_MESSAGES(TYPE_NAME)};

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
	if (header->kind != MESSAGE_PACKET)
		return line.s;
	line_add(&line, ", packet %u:", header->sequence);
	for (size_t at = sizeof(*header); at < size;) {
		const struct control *control = (const void *)((const char *)bytes + at);

		line_add(&line, " %s(%#x,%u)", or_unknown(types[control->type]), control->subject,
			 control->detail);
		at += roundup(MAX(control->size, sizeof(*control)), CONTROL_ALIGNMENT);
	}
	return line.s;
}
