#include "exporter/site.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "common/status.h"
#include "exporter/gzip.h"
#include "nanoseconds.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

/*
 * The node's cores belong to the job. Reading and rendering get a share of one, which may be saved
 * up for this long; once it is spent, clients get the latest answer again.
 */
#define CPU_SAVED_FOR (5 * NS_PER_S)

#define EMBED(symbol, file) \
	extern const char symbol[]; /* NOLINT(bugprone-macro-parentheses) */ \
	__asm__(".pushsection .rodata\n" #symbol ": .incbin \"" file "\"\n.byte 0\n.popsection")

EMBED(page_html, "exporter/page/index.html");
EMBED(page_css, "exporter/page/status.css");
EMBED(page_js, "exporter/page/status.js");

static bool render_metrics(struct site *site, FILE *out)
{
	site->stats.files_removed = site->janitor.removed;
	site->stats.evidence_bytes = site->witness.store.bytes;
	site->stats.evidence_failures = site->witness.store.failures;
	return exposition_write(out, &site->model, &site->stats) &&
	       nic_metrics_write(out, &site->nics);
}

static bool render_status(struct site *site, FILE *out)
{
	json_t *document = status_document(&site->model);
	bool written = document && !json_dumpf(document, out, JSON_COMPACT | STATUS_JSON_FLAGS);

	json_decref(document);
	return written;
}

static const struct route {
	const char *path;
	const char *type;
	const char *text; /* if it never changes */
	bool (*render)(struct site *site, FILE *out);
} routes[SITE_ROUTES] = {
	{"/metrics", EXPOSITION_CONTENT_TYPE, NULL, render_metrics},
	{"/status.json", "application/json", NULL, render_status},
	{"/", "text/html; charset=utf-8", page_html, NULL},
	{"/status.css", "text/css; charset=utf-8", page_css, NULL},
	{"/status.js", "text/javascript; charset=utf-8", page_js, NULL},
	{"/-/healthy", PLAIN_TEXT, "Healthy.\n", NULL},
	{NULL, PLAIN_TEXT, "Not found. Try /, /metrics, /status.json, /evidence or /-/healthy.\n",
	 NULL},
};

struct body {
	char *data;
	size_t bytes;
};

static bool close_stream(FILE *stream, bool written)
{
	written = written && !ferror(stream);
	return !fclose(stream) && written;
}

static bool render(struct site *site, const struct route *route, bool gzip, struct body *body)
{
	FILE *memory = open_memstream(&body->data, &body->bytes);

	if (!memory)
		return false;

	FILE *out = gzip ? gzip_open(memory) : memory;
	bool written =
		out && (route->render ? route->render(site, out) : fputs(route->text, out) >= 0);

	if (out && gzip)
		written = close_stream(out, written);
	return close_stream(memory, written);
}

static struct MHD_Response *with_headers(struct MHD_Response *response, const char *type)
{
	if (!response)
		return NULL;
	MHD_add_response_header(response, "Content-Type", type);
	MHD_add_response_header(response, "Cache-Control", "no-store");
	MHD_add_response_header(response, "Vary", "Accept-Encoding");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Content-Security-Policy",
				"default-src 'self'; img-src data:; base-uri 'none'");
	return response;
}

struct MHD_Response *plain_response(const char *text)
{
	return with_headers(
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY),
		PLAIN_TEXT);
}

static struct reply make_reply(struct site *site, const struct route *route, bool gzip)
{
	struct reply reply = {.status = route->path ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND};
	struct body body = {0};

	if (render(site, route, gzip, &body))
		reply.response = MHD_create_response_from_buffer(body.bytes, body.data,
								 MHD_RESPMEM_MUST_FREE);
	if (!with_headers(reply.response, route->type)) {
		free(body.data);
		return reply;
	}
	if (gzip)
		MHD_add_response_header(reply.response, "Content-Encoding", "gzip");
	reply.bytes = body.bytes;
	return reply;
}

static void forget_replies(struct site *site)
{
	for (size_t route = 0; route < SITE_ROUTES; route++)
		for (size_t gzip = 0; gzip < 2; gzip++)
			if (site->replies[route][gzip].response)
				MHD_destroy_response(site->replies[route][gzip].response);
	memset(site->replies, 0, sizeof(site->replies));
}

static bool refresh(struct site *site)
{
	int64_t began = clock_ns(CLOCK_MONOTONIC);
	int earlier_error = site->model.error;

	forget_replies(site);
	if (!model_refresh(&site->model, site->state_dir, site->grace))
		return false;
	site->stats.reading_took = clock_ns(CLOCK_MONOTONIC) - began;
	nic_inventory_refresh(&site->nics, &site->model);
	if (site->model.error && site->model.error != earlier_error)
		warnx("cannot read the state directory %s: %s", site->state_dir,
		      strerror(site->model.error));
	return true;
}

static bool may_work(struct site *site)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	int64_t earned = (now - site->debt_reckoned) / 100 * site->cpu_percent;

	site->cpu_debt = site->cpu_debt > earned ? site->cpu_debt - earned : 0;
	site->debt_reckoned = now;
	return site->cpu_debt < CPU_SAVED_FOR / 100 * site->cpu_percent;
}

static void forget_evidence(struct site *site)
{
	if (site->evidence.response)
		MHD_destroy_response(site->evidence.response);
	site->evidence = (struct reply){0};
}

static void make_evidence(struct site *site, const char *job_id, bool busy)
{
	g_autoptr(GByteArray) answer =
		witness_answer(&site->witness, &site->model, busy ? NULL : job_id, busy);
	struct MHD_Response *response =
		MHD_create_response_from_buffer(answer->len, answer->data, MHD_RESPMEM_MUST_COPY);

	forget_evidence(site);
	site->evidence = (struct reply){MHD_HTTP_OK, with_headers(response, EVIDENCE_CONTENT_TYPE),
					answer->len};
	site->evidence_is_for_all = busy;
}

/* Its records are compressed already. A flood gets one answer, about every job, again and again. */
static struct reply get_evidence(struct site *site, const char *job_id)
{
	int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	bool busy = !may_work(site);

	if (busy && site->evidence_is_for_all && site->evidence.response)
		return site->evidence;
	if (!refresh(site))
		return (struct reply){0};
	make_evidence(site, job_id, busy);
	site->cpu_debt += clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
	return site->evidence;
}

struct reply site_get(struct site *site, const char *path, const char *job_id, bool gzip)
{
	int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const struct route *route = routes;

	if (!strcmp(path, EVIDENCE_ROUTE))
		return get_evidence(site, job_id);
	while (route->path && strcmp(route->path, path) != 0)
		route++;

	struct reply *reply = &site->replies[route - routes][gzip];

	if (route->render && may_work(site) && !refresh(site))
		return (struct reply){0};
	if (!reply->response) {
		*reply = make_reply(site, route, gzip);
		site->cpu_debt += clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
	}
	return *reply;
}

bool site_tend(struct site *site)
{
	forget_evidence(site);
	if (!refresh(site))
		return true;
	if (!witness_keep(&site->witness, &site->model, false))
		return false;
	janitor_sweep(&site->janitor, &site->model);
	return true;
}

void site_release(struct site *site)
{
	if (refresh(site))
		witness_keep(&site->witness, &site->model, true);
	witness_close(&site->witness);
	forget_evidence(site);
	forget_replies(site);
	model_release(&site->model);
}
