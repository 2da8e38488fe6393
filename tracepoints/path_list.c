#include "tracepoints/path_list.h"

#include <stdio.h>
#include <string.h>

#include "printable.h"

_Static_assert(RAIL_NAME_BYTES == 24, "the widths in path_list_parse() follow RAIL_NAME_BYTES");

#define STANDBY_MARK " standby"

/* A peer chooses its rails' names, so they are made into one word each. */
static const char *one_word(const char name[RAIL_NAME_BYTES], char word[RAIL_NAME_BYTES])
{
	copy_printable(word, RAIL_NAME_BYTES, name, RAIL_NAME_BYTES);
	for (char *space = word; (space = strchr(space, ' '));)
		*space = '?';
	return *word ? word : "?";
}

void path_list_format(const struct wait *wait, char text[PATH_LIST_BYTES])
{
	char rail[RAIL_NAME_BYTES];
	char peer_rail[RAIL_NAME_BYTES];
	size_t length = 0;

	text[0] = '\0';
	for (unsigned i = 0; i < wait->path_count && i < DEVICE_RAILS_MAX; i++) {
		const struct path_note *path = &wait->paths[i];

		snprintf(text + length, PATH_LIST_BYTES - length, "%s%s -> %s %s %s%s",
			 i ? ", " : "", one_word(path->rail, rail),
			 one_word(path->peer_rail, peer_rail), path_state_name(path->state),
			 probe_result_name(path->result),
			 path->role == ROLE_STANDBY ? STANDBY_MARK : "");
		length += strlen(text + length);
	}
}

/* A word that is not in the list gets the number that reads back as "unknown". */
static uint8_t number_of(const char *word, const char *(*name)(unsigned), uint8_t count)
{
	uint8_t number = 0;

	while (number < count && strcmp(name(number), word) != 0)
		number++;
	return number;
}

void path_list_parse(const char *text, struct wait *wait)
{
	for (wait->path_count = 0; wait->path_count < DEVICE_RAILS_MAX; wait->path_count++) {
		struct path_note *path = &wait->paths[wait->path_count];
		char state[24];
		char result[24];
		int length = 0;

		if (sscanf(text, "%23s -> %23s %23s %23[^, ]%n", path->rail, path->peer_rail, state,
			   result, &length) != 4)
			return;
		path->state = number_of(state, path_state_name, PATH_STATE_COUNT);
		path->result = number_of(result, probe_result_name, PROBE_RESULT_COUNT);
		text += length;
		path->role =
			strncmp(text, STANDBY_MARK, strlen(STANDBY_MARK)) ? ROLE_OWN : ROLE_STANDBY;
		text += strcspn(text, ",");
		text += *text == ',';
	}
}
