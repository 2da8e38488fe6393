#include "tools/job/http.h"

#include <curl/curl.h>
#include <err.h>
#include <sys/resource.h>

#include "common/options.h"
#include "common/text.h"

/* Each takes a socket, and two more descriptors while its name is looked up. */
enum { AT_ONCE_MOST = 512, DESCRIPTORS_EACH = 3, DESCRIPTORS_SPARE = 32 };

struct request {
	const struct http_batch *batch;
	unsigned index;
	GByteArray *body;
	char error[CURL_ERROR_SIZE];
};

static size_t take_bytes(char *bytes, size_t size, size_t count, void *context)
{
	struct request *request = context;

	if (request->body->len + size * count > request->batch->body_bytes_most)
		return 0;
	g_byte_array_append(request->body, (const void *)bytes, (unsigned)(size * count));
	return size * count;
}

static void begin(CURLM *all, const struct http_batch *batch, unsigned index)
{
	struct request *request = g_new(struct request, 1);
	CURL *curl = curl_easy_init();

	if (!curl)
		errx(EXIT_CANNOT_RUN, "out of memory");
	*request = (struct request){batch, index, .body = g_byte_array_new()};
	curl_easy_setopt(curl, CURLOPT_URL, batch->urls[index]);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(batch->timeout / NS_PER_MS));
	curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* leaves behind a look-up that hangs */
	curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, request->error);
	curl_easy_setopt(curl, CURLOPT_PRIVATE, request);
	if (batch->ca_file) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, batch->ca_file);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	curl_multi_add_handle(all, curl);
}

/* Without the host's name or a time in it, so that hosts with one cause can be listed together. */
static struct text describe_failure(CURL *curl, CURLcode result, const struct request *request)
{
	long number = 0;

	if (result == CURLE_OK) {
		curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &number);
		return number == 200 ? (struct text){""} : text_format("HTTP status %ld", number);
	}
	if (result == CURLE_OPERATION_TIMEDOUT)
		return text_format("no answer in %s", text_duration(request->batch->timeout).s);
	if (result == CURLE_WRITE_ERROR)
		return text_format("an answer of more than %s",
				   text_bytes(request->batch->body_bytes_most).s);
	curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &number);
	return text_format("%s", result == CURLE_COULDNT_CONNECT && number
					 ? g_strerror((int)number)
					 : curl_easy_strerror(result));
}

static void finish(CURLM *all, CURL *curl, CURLcode result)
{
	struct request *request;

	curl_easy_getinfo(curl, CURLINFO_PRIVATE, &request);

	struct text failure = describe_failure(curl, result, request);

	curl_multi_remove_handle(all, curl);
	curl_easy_cleanup(curl);
	request->batch->done(request->batch->context, request->index,
			     failure.s[0] ? NULL : request->body, failure.s);
	g_byte_array_unref(request->body);
	g_free(request);
}

static unsigned room_for_requests(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, 4 * AT_ONCE_MOST));
	setrlimit(RLIMIT_NOFILE, &limit);
	return (unsigned)CLAMP((MAX(limit.rlim_cur, DESCRIPTORS_SPARE) - DESCRIPTORS_SPARE) /
				       DESCRIPTORS_EACH,
			       1, AT_ONCE_MOST);
}

/*
 * A request's clock runs while this thread reads the answers of others. So all that have come are
 * received between one reading and the next.
 */
void http_get_all(const struct http_batch *batch)
{
	CURLM *all = curl_multi_init();
	unsigned begun = 0, finished = 0, room = room_for_requests();

	if (!all)
		errx(EXIT_CANNOT_RUN, "out of memory");
	while (finished < batch->count) {
		int running, queued;

		for (; begun < batch->count && begun - finished < room; begun++)
			begin(all, batch, begun);
		curl_multi_perform(all, &running);

		const CURLMsg *message = curl_multi_info_read(all, &queued);

		if (message) {
			finish(all, message->easy_handle, message->data.result);
			finished++;
		} else {
			curl_multi_poll(all, NULL, 0, 1000, NULL);
		}
	}
	curl_multi_cleanup(all);
}
