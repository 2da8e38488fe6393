#include "tools/demo/scrape.h"

#include <err.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/options.h"
#include "tools/clock.h"
#include "tools/run/channel.h"

#define EXPORTER_PATIENCE (30 * NS_PER_S)

static int exec_exporter(void *context)
{
	const struct scrape_target *target = context;

	dup2(target->log, STDERR_FILENO);
	execl(target->program, target->program, "--evidence-dir=off", "--web.listen-address",
	      target->listen, NULL);
	err(EXIT_CANNOT_RUN, "cannot run %s", target->program);
}

static bool find_address(char *log, struct tcp_address *address)
{
	static const char announcement[] = "listening on http://";
	const char *line = strstr(log, announcement);

	if (!line || !strchr(line, '\n'))
		return false;
	line += strlen(announcement);
	return tcp_parse(text_safe(line, strcspn(line, "/ \n")).s, address);
}

bool scrape_target_start(struct scrape_target *target)
{
	int64_t deadline = monotonic_now() + EXPORTER_PATIENCE;
	char log[4096] = "";
	bool ended = false;

	target->log = memfd_create("exporter's log", MFD_CLOEXEC);
	if (target->log < 0) {
		warn("cannot make a file for the exporter's log");
		return false;
	}
	child_start(&target->child, "the exporter", exec_exporter, target);
	while (!ended && !interrupted() && monotonic_now() < deadline) {
		nap(5 * NS_PER_MS);
		ended = child_has_ended(&target->child);
		if (pread(target->log, log, sizeof(log) - 1, 0) > 0 &&
		    find_address(log, &target->address))
			return true;
	}
	fputs(log, stderr);
	if (!interrupted())
		warnx("the exporter did not start at %s; --listen picks another address",
		      text_safe(target->listen, SIZE_MAX).s);
	return false;
}

static bool skip_headers(FILE *response)
{
	char line[1024];

	if (!fgets(line, sizeof(line), response) || !strstr(line, " 200 "))
		return false;
	while (fgets(line, sizeof(line), response))
		if (!strcmp(line, "\r\n"))
			return true;
	return false;
}

FILE *scrape(const struct scrape_target *target)
{
	static const char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
	struct text error = {"it did not answer with 200 OK"};
	int socket = tcp_dial(&target->address, EXPORTER_PATIENCE, &error);
	FILE *response = socket < 0 ? NULL : fdopen(socket, "r");

	if (response && channel_send(socket, request, strlen(request)) && skip_headers(response))
		return response;
	warnx("cannot scrape the exporter at %s: %s", tcp_format(&target->address).s, error.s);
	if (response)
		fclose(response);
	return NULL;
}

void scrape_target_stop(struct scrape_target *target)
{
	child_stop(&target->child, SIGTERM);
	if (target->log > 0)
		close(target->log);
}
