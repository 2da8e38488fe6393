/* The RAILSCOPE_* variables. One table feeds their parsing, `railscope info` and the docs' test. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "events.h"

enum { SETTING_BYTES = 2048 };

enum match_interface { MATCH_OFF, MATCH_ON, MATCH_STRICT };
enum collectives { COLLECTIVES_OFF, COLLECTIVES_ON, COLLECTIVES_KERNELS };

struct settings {
	char provider[SETTING_BYTES]; /* empty for the best present */
	char rails[SETTING_BYTES];    /* empty for automatic */
	bool standby;
	bool eager;
	int workers; /* for each device */
	int64_t connect_timeout;
	int64_t peer_timeout;
	int64_t stuck_after;
	int64_t probe_timeout;
	int probe_attempts;
	enum match_interface match_interface;
	char state_dir[SETTING_BYTES]; /* empty for none */
	bool trace;
	enum collectives collectives;
	char job_id[JOB_ID_BYTES];
	int rank;
};

/* Written only by settings_load(), which the plugin calls while it has no communicator. */
extern struct settings settings;

struct setting {
	const char *name;
	const char *fallback; /* the default, as one would type it; "" for automatic */
	const char *help;
	const struct setting_type *type;
	void *value;
	const char *const
		*borrowed_from; /* other programs' variables that serve when it is unset */
};

/* What settings_load() made of one. */
struct setting_in_effect {
	char text[SETTING_BYTES];
	const char *source; /* the variable that gave it, or NULL for the default */
};

/* Ends with a NULL name. */
extern const struct setting setting_table[];

/* Reads the environment, and warns of malformed values and unknown names. */
void settings_load(void);
const struct setting_in_effect *setting_in_effect(const struct setting *setting);
