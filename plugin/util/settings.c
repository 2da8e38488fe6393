#include "plugin/util/settings.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/util/log.h"
#include "plugin/util/numbers.h"
#include "plugin/util/parse.h"
#include "state_file.h"

#define PREFIX "RAILSCOPE_"

struct settings settings;

struct setting_type {
	bool (*parse)(const char *text, void *value);
	const char *forms;
};

static bool parse_text(const char *text, void *value)
{
	snprintf(value, SETTING_BYTES, "%s", text);
	return true;
}

static bool parse_directory(const char *text, void *value)
{
	char copy[SETTING_BYTES];

	parse_text(text, copy);
	return parse_text(directory_parse(copy, STATE_DIR_DEFAULT) ?: "", value);
}

static bool parse_label(const char *text, void *value)
{
	snprintf(value, JOB_ID_BYTES, "%s", text);
	return true;
}

static bool parse_timeout(const char *text, void *value)
{
	return duration_parse(text, value) && *(int64_t *)value > 0;
}

static bool parse_count(const char *text, void *value)
{
	return integer_parse(text, 1, 1000, value);
}

static bool parse_rank(const char *text, void *value)
{
	*(int *)value = RANK_UNKNOWN;
	return !*text || integer_parse(text, 0, INT_MAX, value);
}

static bool parse_switch(const char *text, void *value)
{
	return switch_parse(text, value);
}

static bool parse_matching(const char *text, void *value)
{
	bool on = false;
	bool plain = parse_switch(text, &on);

	*(enum match_interface *)value = !plain ? MATCH_STRICT : on ? MATCH_ON : MATCH_OFF;
	return plain || strcasecmp(text, "strict") == 0;
}

static bool parse_collectives(const char *text, void *value)
{
	bool on = false;
	bool plain = parse_switch(text, &on);

	*(enum collectives *)value = !plain ? COLLECTIVES_KERNELS
				     : on   ? COLLECTIVES_ON
					    : COLLECTIVES_OFF;
	return plain || strcasecmp(text, "kernels") == 0;
}

static const struct setting_type as_text = {parse_text, "under 2048 characters"};
static const struct setting_type as_directory = {parse_directory, "a directory, or off"};
static const struct setting_type as_label = {parse_label, "under 2048 characters"};
static const struct setting_type as_timeout = {
	parse_timeout, "a duration above zero, such as 250ms, 2s, 1.5m or bare seconds"};
static const struct setting_type as_count = {parse_count, "a whole number from 1 to 1000"};
static const struct setting_type as_rank = {parse_rank, "a whole number from 0"};
static const struct setting_type as_switch = {parse_switch, "on or off"};
static const struct setting_type as_matching = {parse_matching, "on, strict or off"};
static const struct setting_type as_collectives = {parse_collectives, "on, kernels or off"};

static const char *const job_variables[] = {
	"SLURM_JOB_ID",	  "TORCHELASTIC_RUN_ID",
	"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
	"PMI_JOBID",	  NULL,
};
/* torchrun and mpirun are started inside Slurm's steps, so theirs is the finer rank. */
static const char *const rank_variables[] = {
	"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", NULL,
};

const struct setting setting_table[] = {
	{PREFIX "PROVIDER", "",
	 "The libfabric provider: efa, efa-direct, verbs, cxi, tcp, net or shm.", &as_text,
	 settings.provider, NULL},
	{PREFIX "RAILS", "",
	 "Domain or interface names; ',' joins rails and ';' separates devices.", &as_text,
	 settings.rails, NULL},
	{PREFIX "STANDBY", "on", "Whether a device borrows other devices' NICs when its own fail.",
	 &as_switch, &settings.standby, NULL},
	{PREFIX "EAGER", "on", "Whether messages of up to 4 KiB between host buffers are copied.",
	 &as_switch, &settings.eager, NULL},
	{PREFIX "WORKERS", "4",
	 "The most sets of endpoints that the communicators on a device share.", &as_count,
	 &settings.workers, NULL},
	{PREFIX "CONNECT_TIMEOUT", "60s", "How long no rail may answer before connect fails.",
	 &as_timeout, &settings.connect_timeout, NULL},
	{PREFIX "PEER_TIMEOUT", "5m",
	 "How long a peer may be silent on every rail, with work pending.", &as_timeout,
	 &settings.peer_timeout, NULL},
	{PREFIX "STUCK_AFTER", "10s", "When a wait is reported as stuck.", &as_timeout,
	 &settings.stuck_after, NULL},
	{PREFIX "PROBE_ATTEMPTS", "3", "The attempts in one round of probing a path.", &as_count,
	 &settings.probe_attempts, NULL},
	{PREFIX "PROBE_TIMEOUT", "1s", "How long each attempt waits for its reply.", &as_timeout,
	 &settings.probe_timeout, NULL},
	{PREFIX "MATCH_INTERFACE", "on",
	 "Whether to leave out a path whose traffic uses another interface than its own.",
	 &as_matching, &settings.match_interface, NULL},
	{PREFIX "STATE_DIR", STATE_DIR_DEFAULT, "Where state files go; off for none.",
	 &as_directory, settings.state_dir, NULL},
	{PREFIX "TRACE", "on", "Load the tracepoint provider where LTTng-UST is installed.",
	 &as_switch, &settings.trace, NULL},
	{PREFIX "COLLECTIVES", "on",
	 "Whether the profiler keeps the latest collectives; kernels follows them on the GPU.",
	 &as_collectives, &settings.collectives, NULL},
	{PREFIX "JOB_ID", "", "The job's label in metrics and traces.", &as_label, settings.job_id,
	 job_variables},
	{PREFIX "RANK", "", "This process's rank in metrics, traces and its peers' messages.",
	 &as_rank, &settings.rank, rank_variables},
	{0},
};

static struct setting_in_effect in_effect[COUNT_OF(setting_table)];

const struct setting_in_effect *setting_in_effect(const struct setting *setting)
{
	return &in_effect[setting - setting_table];
}

enum reading { UNSET, TAKEN, MALFORMED };

static enum reading take(const struct setting *setting, const char *source, const char *raw)
{
	struct setting_in_effect *effect = &in_effect[setting - setting_table];
	char copy[SETTING_BYTES];

	if (!raw)
		return UNSET;
	if (snprintf(copy, sizeof(copy), "%s", raw) >= (int)sizeof(copy))
		return MALFORMED;

	const char *text = unquote(copy);

	if (source && !*text)
		return UNSET;
	if (!setting->type->parse(text, setting->value))
		return MALFORMED;
	parse_text(text, effect->text);
	effect->source = source;
	return TAKEN;
}

/* torchrun's id for a run that was given none. */
static bool is_placeholder(const char *name, const char *value)
{
	return value && !strcmp(name, "TORCHELASTIC_RUN_ID") && !strcmp(value, "none");
}

static void take_default(const struct setting *setting)
{
	for (const char *const *name = setting->borrowed_from; name && *name; name++) {
		const char *value = getenv(*name);

		if (!is_placeholder(*name, value) && take(setting, *name, value) == TAKEN)
			return;
	}
	take(setting, NULL, setting->fallback);
}

static void load_one(const struct setting *setting)
{
	const char *raw = getenv(setting->name);
	enum reading reading = take(setting, setting->name, raw);

	if (reading != TAKEN)
		take_default(setting);
	if (reading == MALFORMED) {
		const char *used = setting_in_effect(setting)->text;
		char shown[128];

		COPY_TEXT(shown, raw);
		log_warn("%s=%s is not understood: it takes %s. Using the default, %s.",
			 setting->name, shown, setting->type->forms, *used ? used : "unset");
	}
}

static void warn_if_unknown(const char *entry)
{
	const struct setting *nearest = setting_table;
	char name[64];

	copy_printable(name, sizeof(name), entry, strcspn(entry, "="));
	for (const struct setting *setting = setting_table; setting->name; setting++) {
		if (strcmp(name, setting->name) == 0)
			return;
		if (edit_distance(name, setting->name) < edit_distance(name, nearest->name))
			nearest = setting;
	}
	log_warn("%s is not a setting, and is ignored. The nearest one is %s.", name,
		 nearest->name);
}

/* NCCL takes all before the '=' of a line in nccl.conf for the name, an `export` included. */
static void warn_if_misread(const char *entry)
{
	size_t length = strcspn(entry, "=");
	const char *meant = memmem(entry, length, PREFIX, strlen(PREFIX))
				    ?: memmem(entry, length, "NCCL_", strlen("NCCL_"));
	char name[64];

	if (!meant || meant == entry || isgraph((unsigned char)meant[-1]) ||
	    memchr(entry, '#', length))
		return;
	copy_printable(name, sizeof(name), entry, length);
	log_warn("'%s' is no variable's name, so that setting is lost. A line of nccl.conf must "
		 "read NAME=value, with no `export` or space before it.",
		 name);
}

void settings_load(void)
{
	for (const struct setting *setting = setting_table; setting->name; setting++)
		load_one(setting);
	for (char **entry = environ; entry && *entry; entry++) {
		if (strncasecmp(*entry, PREFIX, strlen(PREFIX)) == 0)
			warn_if_unknown(*entry);
		else
			warn_if_misread(*entry);
	}
}
