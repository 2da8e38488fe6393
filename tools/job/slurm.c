#include "tools/job/slurm.h"

#include <string.h>

/* A controller or a database that is down would keep these commands for a minute and more. */
#define PATIENCE "10"

static bool has_slurm(void)
{
	g_autofree char *program = g_find_program_in_path("squeue");

	return program;
}

bool slurm_may_know(const char *job_id)
{
	return has_slurm() && job_id && !job_id[strspn(job_id, "0123456789")];
}

/* Its lines; none if it fails. */
static char **run(const char *const *command)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_autofree char *output = NULL;
	int status;

	g_strv_builder_add_many(builder, "timeout", PATIENCE, NULL);
	g_strv_builder_addv(builder, (const char **)command);

	g_auto(GStrv) words = g_strv_builder_end(builder);

	if (!g_spawn_sync(NULL, words, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
			  NULL, &output, NULL, &status, NULL) ||
	    status)
		return g_new0(char *, 1);
	return g_strsplit(output, "\n", -1);
}

const char *slurm_own_id(const char *job_id)
{
	const char *queued[] = {"squeue", "-h", "-a", "-t", "all", "-o", "%A", "-j", job_id, NULL};
	const char *accounted[] = {"sacct", "-nXP", "-o", "JobIDRaw", "-j", job_id, NULL};
	const char *const *commands[] = {queued, accounted};

	if (!job_id || !g_regex_match_simple("^[0-9]+[_+][0-9]+$", job_id, 0, 0) || !has_slurm())
		return job_id;
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		g_auto(GStrv) lines = run(commands[i]);

		if (lines[0] && *lines[0])
			return g_intern_string(lines[0]);
	}
	return job_id;
}

/* Each line is an id and a host list. An array's id also brings up its other tasks. */
static void add_nodes(GString *nodes, const char *job_id, const char *const *command)
{
	g_auto(GStrv) lines = run(command);
	g_autofree char *prefix = g_strconcat(job_id, "|", NULL);

	for (char **line = lines; *line; line++) {
		const char *list = g_str_has_prefix(*line, prefix) ? *line + strlen(prefix) : "";

		/* sacct says "None assigned" of a job that never ran. */
		if (*list && !strchr(list, ' '))
			g_string_append_printf(nodes, "%s%s", nodes->len ? "," : "", list);
	}
}

/*
 * The controller forgets a job some minutes after its end, and of a job that is completing it
 * lists only the nodes that are not done. The accounts have every run of a requeued job.
 */
char *slurm_nodes_of(const char *job_id)
{
	const char *running[] = {"squeue", "-h",    "-a", "-t",	  "R,S,ST",
				 "-o",	   "%A|%N", "-j", job_id, NULL};
	const char *recent[] = {"squeue", "-h",	   "-a", "-t",	 "all",
				"-o",	  "%A|%N", "-j", job_id, NULL};
	const char *accounted[] = {"sacct", "-nXPD", "-o", "JobIDRaw,NodeList", "-j", job_id, NULL};
	const char *completed[] = {"sacct", "-cnP", "-o", "JobID,NodeList", "-j", job_id, NULL};
	const char *const *commands[] = {running, accounted, recent, completed};
	GString *nodes = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(commands) && !nodes->len; i++)
		add_nodes(nodes, job_id, commands[i]);
	return g_string_free(nodes, !nodes->len);
}

GHashTable *slurm_addresses(const char *nodes)
{
	g_auto(GStrv) lines =
		run((const char *[]){"sinfo", "-h", "-a", "-N", "-o", "%N|%o", "-n", nodes, NULL});
	GHashTable *addresses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

	for (char **line = lines; *line; line++) {
		const char *bar = strchr(*line, '|');

		if (bar && bar[1])
			g_hash_table_insert(addresses, g_strndup(*line, (size_t)(bar - *line)),
					    g_strdup(bar + 1));
	}
	return addresses;
}
