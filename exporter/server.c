#include "exporter/server.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "exporter/listener.h"
#include "nanoseconds.h"

enum {
	CLIENTS_MAX = 128,
	CLIENT_SLOTS = 2 * CLIENTS_MAX, /* dropped clients linger until libmicrohttpd notices */
	REQUEST_BYTES_MAX = 16 * 1024,
	UNSENT_BYTES_MAX = 64 * 1024 * 1024,
};

#define TEND_EVERY_MAX (2 * NS_PER_S)
#define TEND_EVERY_MIN (100 * NS_PER_MS)

/*
 * libmicrohttpd's own limits would not do: its timeout starts again with every byte, and at its
 * limit on connections idle clients would lock Prometheus out. Here the oldest client makes room.
 */
struct client {
	enum { CLIENT_FREE, CLIENT_OPEN, CLIENT_DROPPED } state;
	int fd;
	int64_t deadline;
	size_t unsent; /* the size of the reply that it keeps in memory */
};

struct server {
	struct site *site;
	int64_t timeout;
	bool serving;
	struct client clients[CLIENT_SLOTS];
};

static void drop(struct server *server, struct client *client)
{
	shutdown(client->fd, SHUT_RDWR);
	client->state = CLIENT_DROPPED;
	server->site->stats.connections_dropped++;
}

/* Drops the oldest clients, but never `newest`, until the rest are within the limits. */
static void make_room(struct server *server, const struct client *newest)
{
	for (;;) {
		struct client *oldest = NULL, *oldest_reader = NULL;
		size_t open = 1, unsent = newest->unsent;

		for (struct client *it = server->clients; it < server->clients + CLIENT_SLOTS;
		     it++) {
			if (it->state != CLIENT_OPEN || it == newest)
				continue;
			open++;
			unsent += it->unsent;
			if (!oldest || it->deadline < oldest->deadline)
				oldest = it;
			if (it->unsent &&
			    (!oldest_reader || it->deadline < oldest_reader->deadline))
				oldest_reader = it;
		}
		if (unsent > UNSENT_BYTES_MAX && oldest_reader)
			drop(server, oldest_reader);
		else if (open > CLIENTS_MAX && oldest)
			drop(server, oldest);
		else
			return;
	}
}

/* Returns the earlier of `wake` and the next deadline. */
static int64_t drop_late_clients(struct server *server, int64_t now, int64_t wake)
{
	for (struct client *it = server->clients; it < server->clients + CLIENT_SLOTS; it++) {
		if (it->state == CLIENT_OPEN && it->deadline <= now)
			drop(server, it);
		else if (it->state == CLIENT_OPEN && it->deadline < wake)
			wake = it->deadline;
	}
	return wake;
}

static void restart_clock(struct server *server, struct client *client, size_t unsent)
{
	if (!client)
		return;
	client->deadline = clock_ns(CLOCK_MONOTONIC) + server->timeout;
	client->unsent = unsent;
	make_room(server, client);
}

static struct client *client_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
		->socket_context;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
			  enum MHD_ConnectionNotificationCode what)
{
	struct server *server = context;
	struct client *client = *slot;

	if (what != MHD_CONNECTION_NOTIFY_STARTED) {
		if (client)
			client->state = CLIENT_FREE;
		return;
	}

	int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

	for (client = server->clients; client < server->clients + CLIENT_SLOTS; client++) {
		if (client->state == CLIENT_FREE) {
			*client = (struct client){.state = CLIENT_OPEN, .fd = fd};
			*slot = client;
			restart_clock(server, client, 0);
			return;
		}
	}
	shutdown(fd, SHUT_RDWR);
}

static void on_answered(void *context, struct MHD_Connection *connection, void **request,
			enum MHD_RequestTerminationCode how)
{
	(void)request;
	if (how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
		restart_clock(context, client_of(connection), 0);
}

static bool accepts_gzip(struct MHD_Connection *connection)
{
	const char *header =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Accept-Encoding");
	struct text list = text_format("%s", header ? header : "");
	char *rest = list.s;

	for (char *item; (item = strsep(&rest, ","));) {
		const char *weight = strcasestr(item, "q=");

		item += strspn(item, " \t");
		if (strcspn(item, " \t;") == strlen("gzip") &&
		    !strncasecmp(item, "gzip", strlen("gzip")))
			return !weight || strtod(weight + strlen("q="), NULL) > 0;
	}
	return false;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *why)
{
	struct MHD_Response *response = plain_response(why);

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, "Allow", "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *upload, size_t *upload_bytes, void **request)
{
	struct server *server = context;

	(void)version;
	(void)upload;
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD.\n");
	if (*upload_bytes)
		return MHD_NO;
	if (!*request) { /* An answer to this first call would end the connection's keep-alive. */
		*request = server;
		return MHD_YES;
	}

	const char *job_id = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "job");
	struct reply reply = site_get(server->site, path, job_id, accepts_gzip(connection));

	if (!reply.response)
		return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "Out of memory.\n");
	restart_clock(server, client_of(connection), reply.bytes);
	return MHD_queue_response(connection, reply.status, reply.response);
}

/* Only complaints about starting are passed on: the rest would let any client fill the log. */
__attribute__((format(printf, 2, 0))) static void on_log(void *context, const char *format,
							 va_list arguments)
{
	const struct server *server = context;

	if (!server->serving)
		vfprintf(stderr, format, arguments);
}

static char *read_pem(const char *path)
{
	FILE *file = fopen(path, "re");
	char *text = NULL;
	size_t room = 0;

	if (!file) {
		warn("cannot read %s", path);
		return NULL;
	}
	if (getdelim(&text, &room, '\0', file) <= 0 || !strstr(text, "-----BEGIN ")) {
		warnx("%s is not a PEM file", path);
		free(text);
		text = NULL;
	}
	fclose(file);
	return text;
}

static struct MHD_Daemon *start_daemon(struct server *server, int fd, char *certificate, char *key)
{
	struct MHD_OptionItem tls[] = {
		{certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, certificate},
		{MHD_OPTION_HTTPS_MEM_KEY, 0, key},
		{MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
		{MHD_OPTION_END, 0, NULL},
	};
	unsigned flags = MHD_USE_EPOLL | MHD_USE_ERROR_LOG | (certificate ? MHD_USE_TLS : 0);

	/* clang-format off */
	return MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
		MHD_OPTION_EXTERNAL_LOGGER, on_log, server,
		MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned)CLIENT_SLOTS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_BYTES_MAX,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
		MHD_OPTION_NOTIFY_COMPLETED, on_answered, server,
		MHD_OPTION_ARRAY, tls,
		MHD_OPTION_END);
	/* clang-format on */
}

static void serve(struct server *server, struct MHD_Daemon *daemon, int signals)
{
	struct pollfd events[] = {
		{.fd = signals, .events = POLLIN},
		{.fd = MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
		 .events = POLLIN},
	};
	int64_t grace = server->site->grace;
	int64_t tend_every = grace > TEND_EVERY_MAX   ? TEND_EVERY_MAX
			     : grace < TEND_EVERY_MIN ? TEND_EVERY_MIN
						      : grace;
	int64_t next_tending = 0;

	server->serving = true;
	while (!events[0].revents) {
		int64_t now = clock_ns(CLOCK_MONOTONIC);
		MHD_UNSIGNED_LONG_LONG wanted_ms;

		if (now >= next_tending)
			next_tending =
				now + (site_tend(server->site) ? tend_every : TEND_EVERY_MIN);
		MHD_run(daemon);

		int wait_ms =
			(int)((drop_late_clients(server, now, next_tending) - now) / NS_PER_MS) + 1;

		if (MHD_get_timeout(daemon, &wanted_ms) == MHD_YES && wanted_ms < (unsigned)wait_ms)
			wait_ms = (int)wanted_ms;
		poll(events, 2, wait_ms);
	}
}

static int open_signals(void)
{
	sigset_t ending;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	return signalfd(-1, &ending, SFD_CLOEXEC);
}

static bool listen_and_serve(const struct server_options *options, struct site *site,
			     char *certificate, char *key)
{
	struct server server = {.site = site, .timeout = options->timeout};
	int fd = listener_open(options->address);

	if (fd < 0)
		return false;

	int signals = open_signals();
	struct MHD_Daemon *daemon =
		signals < 0 ? NULL : start_daemon(&server, fd, certificate, key);

	if (daemon) {
		fprintf(stderr, "listening on %s://%s\n", certificate ? "https" : "http",
			listener_address(fd).s);
		serve(&server, daemon, signals);
		MHD_stop_daemon(daemon); /* closes fd */
	} else if (certificate) {
		warnx("cannot start TLS: %s must be a certificate, and %s its unencrypted key",
		      options->certificate_file, options->key_file);
	} else {
		warn("cannot start the HTTP server");
	}
	if (signals >= 0)
		close(signals);
	return daemon != NULL;
}

bool server_run(const struct server_options *options, struct site *site)
{
	if (!options->certificate_file)
		return listen_and_serve(options, site, NULL, NULL);

	char *certificate = read_pem(options->certificate_file);
	char *key = certificate ? read_pem(options->key_file) : NULL;
	bool served = key && listen_and_serve(options, site, certificate, key);

	free(certificate);
	free(key);
	return served;
}
