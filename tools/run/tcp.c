#include "tools/run/tcp.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/listen_at.h"
#include "plugin/util/parse.h"

bool tcp_parse(const char *text, struct tcp_address *address)
{
	const char *colon = strrchr(text, ':');
	const char *end = colon && colon == strchr(text, ':') ? colon : strchr(text, '\0');
	const char *rest = end;

	if (*text == '[') {
		end = strchr(++text, ']');
		if (!end)
			return false;
		rest = end + 1;
	}
	if (end == text || (size_t)(end - text) >= sizeof(address->host))
		return false;
	snprintf(address->host, sizeof(address->host), "%.*s", (int)(end - text), text);
	return !*rest || (*rest == ':' && integer_parse(rest + 1, 1, UINT16_MAX, &address->port));
}

struct text tcp_format(const struct tcp_address *address)
{
	return text_format(strchr(address->host, ':') ? "[%s]:%d" : "%s:%d",
			   TEXT_FIELD(address->host).s, address->port);
}

void tcp_set_timeout(int socket, int64_t timeout)
{
	struct timeval limit = {timeout / NS_PER_S, timeout % NS_PER_S / NS_PER_US};

	setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
}

static int without_delay(int socket)
{
	if (socket >= 0)
		setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	return socket;
}

static int dial_one(const struct addrinfo *target, int64_t timeout)
{
	int dialer = socket(target->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (dialer < 0)
		return -1;
	tcp_set_timeout(dialer, timeout);
	if (connect(dialer, target->ai_addr, target->ai_addrlen))
		return close_keeping_errno(dialer);
	return without_delay(dialer);
}

int tcp_dial(const struct tcp_address *address, int64_t timeout, struct text *error)
{
	struct addrinfo *targets;
	int dialer = -1;
	int failure = getaddrinfo(address->host, text_format("%d", address->port).s,
				  &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &targets);

	if (failure) {
		*error = text_format("%s", gai_strerror(failure));
		return -1;
	}
	for (const struct addrinfo *target = targets; target && dialer < 0;
	     target = target->ai_next)
		dialer = dial_one(target, timeout);
	if (dialer < 0)
		*error = text_format("%s", strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
	freeaddrinfo(targets);
	return dialer;
}

int tcp_listen(int port)
{
	struct sockaddr_in6 both = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
	struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
	int listener = listen_at((const struct sockaddr *)&both, sizeof(both));

	if (listener < 0 && errno == EAFNOSUPPORT)
		listener = listen_at((const struct sockaddr *)&ipv4, sizeof(ipv4));
	return listener;
}

int tcp_accept(int listener)
{
	return without_delay(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}
