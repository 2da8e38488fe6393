#include <err.h>
#include <jansson.h>

#include "common/text.h"
#include "tools/job/http.h"
#include "tools/job/job.h"
#include "tools/job/slurm.h"
#include "tools/run/hostlist.h"

#define PROMETHEUS_PATIENCE (30 * NS_PER_S)
#define NAME_LETTERS	    G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"

struct search {
	const struct job_options *options;
	GArray *hosts;
	GHashTable *urls; /* the set of theirs */
	bool failed;
};

static void clear_host(void *host)
{
	g_free(((struct job_host *)host)->name);
	g_free(((struct job_host *)host)->url);
}

/* Nothing but a name or an address may reach the URL, or it could lead to another host. */
static void add_host(struct search *search, const char *name, const char *address, int port)
{
	bool ipv6 = strchr(address, ':') && g_hostname_is_ip_address(address);

	if (!ipv6 && (!*address || address[strspn(address, NAME_LETTERS)])) {
		warnx("'%s' is neither a host's name nor an address",
		      text_safe(address, SIZE_MAX).s);
		search->failed = true;
		return;
	}

	struct job_host host = {
		.url = g_strdup_printf("%s://%s%s%s:%d", search->options->https ? "https" : "http",
				       ipv6 ? "[" : "", address, ipv6 ? "]" : "", port)};

	if (g_hash_table_contains(search->urls, host.url)) {
		g_free(host.url);
		return;
	}
	host.name = g_strdup(text_safe(name, SIZE_MAX).s);
	g_hash_table_add(search->urls, host.url);
	g_array_append_val(search->hosts, host);
}

static void add_list(struct search *search, const char *text, GHashTable *addresses)
{
	struct hostlist list;

	if (!hostlist_parse(&list, text)) {
		warnx("--hosts: %s", list.error.s);
		search->failed = true;
	}
	for (int i = 0; i < list.count; i++) {
		const char *address =
			addresses ? g_hash_table_lookup(addresses, list.names[i]) : NULL;

		add_host(search, list.names[i], address ?: list.names[i], search->options->port);
	}
	hostlist_free(&list);
}

/* An instance is host:port, unless the site has relabelled it to the host alone. */
static void add_instance(struct search *search, const char *instance)
{
	g_autofree char *uri = g_strconcat("//", instance, NULL);
	g_autofree char *host = NULL;
	int port = -1;

	if (strpbrk(instance, "/@?#%") ||
	    !g_uri_split(uri, G_URI_FLAGS_NONE, NULL, NULL, &host, &port, NULL, NULL, NULL, NULL) ||
	    !host)
		add_host(search, instance, instance, search->options->port);
	else
		add_host(search, host, host, port > 0 ? port : search->options->port);
}

static void take_instances(void *context, unsigned index, const GByteArray *body, const char *error)
{
	struct search *search = context;
	json_t *answer = body ? json_loadb((const char *)body->data, body->len, 0, NULL) : NULL;
	json_t *results = json_object_get(json_object_get(answer, "data"), "result"), *result;
	size_t i;

	(void)index;
	if (!json_is_array(results)) {
		warnx("cannot ask Prometheus: %s. --prometheus takes its base URL, such as "
		      "http://prometheus:9090",
		      body ? "that is not one of its answers" : error);
		search->failed = true;
	}
	json_array_foreach (results, i, result)
		add_instance(search, json_string_value(json_object_get(
					     json_object_get(result, "metric"), "instance"))
					     ?: "");
	json_decref(answer);
}

static char *prometheus_url(const struct job_options *options)
{
	g_autofree char *kept = g_strndup(options->job_id, JOB_ID_BYTES - 1);
	g_autofree char *quoted = g_strescape(kept, NULL);
	g_autofree char *query = g_strdup_printf(
		"group by (instance) (last_over_time(railscope_process_info{job_id=\"%s\"}[7d]))",
		quoted);
	g_autofree char *escaped = g_uri_escape_string(query, NULL, false);

	return g_strconcat(options->prometheus,
			   g_str_has_suffix(options->prometheus, "/") ? "" : "/",
			   "api/v1/query?query=", escaped, NULL);
}

static void ask_prometheus(struct search *search)
{
	const struct job_options *options = search->options;
	g_autofree char *url = prometheus_url(options);
	unsigned before = search->hosts->len;

	http_get_all(&(struct http_batch){&url, 1, options->ca_file, PROMETHEUS_PATIENCE,
					  HOSTS_MAX * (size_t)512, take_instances, search});
	if (!search->failed && !before && !search->hosts->len) {
		warnx("Prometheus has seen no process of job '%s' in the last 7 days",
		      text_safe(options->job_id, SIZE_MAX).s);
		search->failed = true;
	}
}

static bool ask_slurm_for_nodes(struct search *search)
{
	g_autofree char *nodes = slurm_nodes_of(search->options->job_id);
	g_autoptr(GHashTable) addresses = nodes ? slurm_addresses(nodes) : NULL;

	if (nodes)
		add_list(search, nodes, addresses);
	else
		warnx("Slurm knows no nodes of job %s, so only this host is read. --hosts or "
		      "--prometheus gives them",
		      search->options->job_id);
	return nodes;
}

enum job_search job_find_hosts(struct job_options *options, bool ask_slurm, GArray **hosts)
{
	g_autoptr(GHashTable) urls = g_hash_table_new(g_str_hash, g_str_equal);
	struct search search = {options, g_array_new(false, false, sizeof(struct job_host)),
				.urls = urls};

	options->job_id = slurm_own_id(options->job_id);
	*hosts = search.hosts;
	g_array_set_clear_func(search.hosts, clear_host);
	if (options->prometheus && !options->job_id) {
		usage_error("--prometheus finds the hosts of one job; give --job too");
		return JOB_SEARCH_FAILED;
	}
	if (options->hosts)
		add_list(&search, options->hosts, NULL);
	if (options->prometheus)
		ask_prometheus(&search);
	if (!options->hosts && !options->prometheus) {
		if (!ask_slurm || !slurm_may_know(options->job_id) || !ask_slurm_for_nodes(&search))
			return JOB_NOT_SOUGHT;
	}
	return search.failed ? JOB_SEARCH_FAILED : JOB_FOUND;
}
