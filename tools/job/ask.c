#include "tools/job/http.h"
#include "tools/job/job.h"

struct asking {
	const GArray *hosts;
	job_answer *answer;
	void *context;
};

static void on_answer(void *context, unsigned index, const GByteArray *body, const char *error)
{
	const struct asking *asking = context;

	if (!strcmp(error, "HTTP status 404"))
		error = "no route " EVIDENCE_ROUTE "; upgrade railscope-exporter, or check --port";
	if (body && !is_evidence(body->data, body->len)) {
		error = "an answer that is not railscope-exporter's; check --port";
		body = NULL;
	}
	asking->answer(asking->context, &g_array_index(asking->hosts, struct job_host, index), body,
		       error);
}

void job_ask(const struct job_options *options, const GArray *hosts, job_answer *answer,
	     void *context)
{
	g_autofree char *job = g_uri_escape_string(options->job_id ?: "", NULL, false);
	g_autoptr(GPtrArray) urls = g_ptr_array_new_with_free_func(g_free);

	for (unsigned i = 0; i < hosts->len; i++)
		g_ptr_array_add(urls, g_strconcat(g_array_index(hosts, struct job_host, i).url,
						  EVIDENCE_ROUTE, *job ? "?job=" : "", job, NULL));
	http_get_all(&(struct http_batch){
		.urls = (char **)urls->pdata,
		.count = urls->len,
		.ca_file = options->ca_file,
		.timeout = options->timeout,
		.body_bytes_most = (ANSWER_PROCESSES_MOST + 1) * (size_t)PACK_BYTES_MOST,
		.done = on_answer,
		.context = &(struct asking){hosts, answer, context},
	});
}
