#include "plugin/fabric/sockets.h"

#include <dirent.h>
#include <limits.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "plugin/base/parse.h"

static bool shut_if_bound_to(int fd, const struct address *local)
{
	struct sockaddr_in6 name = {0};
	socklen_t size = sizeof(name);

	if (getsockname(fd, (struct sockaddr *)&name, &size) || size != local->size ||
	    size > sizeof(name) || memcmp(&name, local->bytes, size) != 0)
		return false;

	int type = 0;

	/* The host program may have a UDP socket with the same numbers. */
	size = sizeof(type);
	if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) || type != SOCK_STREAM)
		return false;
	shutdown(fd, SHUT_RDWR);
	return true;
}

/* For when there is no /proc, or no descriptor left to read it with. */
static bool try_every_descriptor(const struct address *local)
{
	struct rlimit limit = {0};
	bool any = false;

	getrlimit(RLIMIT_NOFILE, &limit);
	for (int fd = 0; (rlim_t)fd < MIN(limit.rlim_cur, (rlim_t)MIB); fd++)
		any |= shut_if_bound_to(fd, local);
	return any;
}

bool sockets_shut_down(const struct address *local)
{
	DIR *descriptors = opendir("/proc/self/fd");
	bool any = false;
	int fd;

	if (!descriptors)
		return try_every_descriptor(local);
	for (const struct dirent *entry; (entry = readdir(descriptors));) {
		if (integer_parse(entry->d_name, 0, INT_MAX, &fd))
			any |= shut_if_bound_to(fd, local);
	}
	closedir(descriptors);
	return any;
}
