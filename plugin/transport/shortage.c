#include "plugin/transport/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"

#define WARNING_INTERVAL (600 * NS_PER_S)
/* An endpoint that is needed is tried far more often than this. */
#define REFUSAL_KEPT (10 * NS_PER_S)

/* A rail that fails to open gives back what it had taken, which is fewer than this. */
enum { DESCRIPTORS_TO_SPARE = 8 };
/* A revocation cannot use the one that it has just given up. */
enum { PORTS_TO_SPARE = 2 };

/* When the provider last found no port to listen at, or 0. */
static _Atomic int64_t port_refused_at;

/* The kernel hands out the lowest number that is free, so this seldom looks at many. */
static bool has_spare_descriptors(int limit)
{
	int spare = 0;

	for (int fd = limit - 1; fd >= 0 && spare < DESCRIPTORS_TO_SPARE; fd--)
		spare += fcntl(fd, F_GETFD) < 0;
	return spare == DESCRIPTORS_TO_SPARE;
}

static bool explain_descriptors(struct line *line)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) ||
	    has_spare_descriptors((int)MIN(limit.rlim_cur, INT_MAX)))
		return false;
	line_add(line,
		 " This process has run out of file descriptors: its limit is %llu. Raise that: "
		 "`ulimit -n` in a shell (the hard limit is %llu), `--ulimit nofile=` for a "
		 "container, or LimitNOFILE= in the systemd unit that starts the job.",
		 (unsigned long long)limit.rlim_cur, (unsigned long long)limit.rlim_max);
	return true;
}

/* Binds to every address, because a dial passes over a port that is bound on any. */
static int take_port(int family, int *fd)
{
	struct sockaddr_in6 anywhere = {.sin6_family = (sa_family_t)family};

	*fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (*fd < 0)
		return errno;
	setsockopt(*fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
	return bind(*fd, (struct sockaddr *)&anywhere, sizeof(anywhere)) ? errno : 0;
}

/* Returns an errno value. */
static int try_ports(int family)
{
	int fds[PORTS_TO_SPARE], tried = 0, error = 0;

	while (!error && tried < PORTS_TO_SPARE)
		error = take_port(family, &fds[tried++]);
	while (tried--) {
		if (fds[tried] >= 0)
			close(fds[tried]);
	}
	return error;
}

static void add_port_range(struct line *line)
{
	FILE *file = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
	char range[32], *rest;

	if (!file)
		return;
	if (fgets(range, sizeof(range), file)) {
		long first = strtol(range, &rest, 10);

		line_add(line, ", which is %ld to %ld", first, strtol(rest, NULL, 10));
	}
	fclose(file);
}

static bool explain_host_ports(struct line *line)
{
	int error = try_ports(AF_INET6);

	if (error == EAFNOSUPPORT)
		error = try_ports(AF_INET);
	if (error == ENFILE)
		line_add(line, " This host has run out of open files. Raise `sysctl fs.file-max`.");
	if (error != EADDRINUSE)
		return error == ENFILE;
	line_add(line, " This host has run out of TCP ports in net.ipv4.ip_local_port_range");
	add_port_range(line);
	line_add(line, ". Widen that with sysctl, or see what holds them with `ss -tanp`.");
	return true;
}

/* Sites with a firewall confine the provider's listeners to a range of their own. */
static bool explain_provider_range(struct line *line, const char *provider)
{
	char low[32], high[32];

	snprintf(low, sizeof(low), "FI_%s_PORT_LOW_RANGE", provider);
	snprintf(high, sizeof(high), "FI_%s_PORT_HIGH_RANGE", provider);

	const char *first = getenv(low), *last = getenv(high);

	if (last)
		line_add(
			line,
			" The TCP ports from %s to %s, which are %.8s to %.8s, have run out. Widen "
			"that range.",
			low, high, first ? first : "0", last);
	return last;
}

void shortage_note_error(int error)
{
	if (error == -EADDRNOTAVAIL)
		port_refused_at = clock_coarse();
}

static bool explain_ports(struct line *line)
{
	int64_t refused_at = port_refused_at;

	if (refused_at && clock_coarse() - refused_at < REFUSAL_KEPT &&
	    (explain_provider_range(line, "TCP") || explain_provider_range(line, "NET")))
		return true;
	return explain_host_ports(line);
}

bool shortage_explain(struct line *line)
{
	return explain_descriptors(line) || explain_ports(line);
}

static void warn_if_short(bool (*explain)(struct line *line), int64_t *quiet_until)
{
	int64_t now = clock_coarse();
	struct line line = {0};

	if (now < *quiet_until || !explain(&line))
		return;
	*quiet_until = now + WARNING_INTERVAL;
	log_warn("new peers and paths cannot connect, while those that are connected carry on.%s",
		 line.s);
}

void shortage_watch(bool libfabric_has_failed)
{
	static int64_t descriptors_quiet_until, ports_quiet_until;

	warn_if_short(explain_descriptors, &descriptors_quiet_until);
	if (libfabric_has_failed)
		warn_if_short(explain_ports, &ports_quiet_until);
}
