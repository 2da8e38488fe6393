#include "exporter/listener.h"

#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "common/listen_at.h"
#include "plugin/util/parse.h"

static bool split_address(char *address, const char **host, const char **port)
{
	char *colon = strrchr(address, ':');
	int number;

	if (!colon || !integer_parse(colon + 1, 0, UINT16_MAX, &number))
		return false;
	*colon = '\0';
	*port = colon + 1;
	*host = address;
	if (address[0] != '[')
		return !strchr(address, ':');
	if (colon[-1] != ']')
		return false;
	colon[-1] = '\0';
	*host = address + 1;
	return true;
}

/* Takes the first of the host's addresses that works. A failure is explained in *why. */
static int listen_by_name(const char *host, const char *port, const char **why)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	struct addrinfo *found;
	int fd = -1;
	int error = getaddrinfo(host, port, &hints, &found);

	if (error) {
		*why = gai_strerror(error);
		return -1;
	}
	for (const struct addrinfo *where = found; where && fd < 0; where = where->ai_next)
		fd = listen_at(where->ai_addr, where->ai_addrlen);
	*why = strerror(errno);
	freeaddrinfo(found);
	return fd;
}

int listener_open(const char *address)
{
	struct text copy = text_format("%s", address);
	const char *host, *port, *why;

	if (!split_address(copy.s, &host, &port)) {
		warnx("--web.listen-address '%s' is not :PORT, HOST:PORT or [IPV6]:PORT", address);
		return -1;
	}

	int fd = listen_by_name(*host ? host : "::", port, &why);

	if (fd < 0 && !*host) /* a kernel without IPv6 */
		fd = listen_by_name("0.0.0.0", port, &why);
	if (fd < 0)
		warnx("cannot listen on %s: %s; choose another --web.listen-address", address, why);
	return fd;
}

struct text listener_address(int fd)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);
	char host[INET6_ADDRSTRLEN + 16] = "?", port[8] = "?";

	if (!getsockname(fd, (struct sockaddr *)&address, &length))
		getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), port,
			    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	return strchr(host, ':') ? text_format("[%s]:%s", host, port)
				 : text_format("%s:%s", host, port);
}
