#include "plugin/transport/ofi/descriptors.h"

#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/util/numbers.h"
#include "plugin/util/parse.h"

enum { NEAR = 8, POLL_BATCH = 256 };

int descriptors_next(void)
{
	int fd = eventfd(0, EFD_CLOEXEC);

	if (fd >= 0)
		close(fd);
	return fd;
}

/* For when there is no /proc, or no descriptor left to read it with. */
static int search_every_number(descriptor_visitor *visit, void *argument)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	for (int fd = 0; (rlim_t)fd < MIN(limit.rlim_cur, (rlim_t)MIB); fd++) {
		if (visit(fd, argument))
			return fd;
	}
	return -1;
}

int descriptors_search(descriptor_visitor *visit, void *argument)
{
	DIR *open = opendir("/proc/self/fd");
	int found = -1, fd;

	if (!open)
		return search_every_number(visit, argument);
	for (const struct dirent *entry; found < 0 && (entry = readdir(open));) {
		if (integer_parse(entry->d_name, 0, INT_MAX, &fd) && visit(fd, argument))
			found = fd;
	}
	closedir(open);
	return found;
}

int descriptors_search_near(int guess, descriptor_visitor *visit, void *argument)
{
	for (int step = 0; step <= 2 * NEAR; step++) {
		int fd = step % 2 ? guess - (step + 1) / 2 : guess + step / 2;

		if (fd >= 0 && visit(fd, argument))
			return fd;
	}
	return descriptors_search(visit, argument);
}

int descriptors_search_hung_up(descriptor_visitor *visit, void *argument)
{
	struct pollfd batch[POLL_BATCH];

	for (int first = 0, closed = 0; closed < POLL_BATCH; first += POLL_BATCH) {
		for (int i = 0; i < POLL_BATCH; i++)
			batch[i] = (struct pollfd){first + i, .events = POLLRDHUP};
		if (poll(batch, POLL_BATCH, 0) < 0)
			return -1;
		closed = 0;
		for (const struct pollfd *one = batch; one < batch + POLL_BATCH; one++) {
			closed += one->revents == POLLNVAL;
			if (one->revents & POLLRDHUP && visit(one->fd, argument))
				return one->fd;
		}
	}
	return -1;
}

/* "tfd:  9 events: 19 data: 5581  pos:0 ino:2a4f sdev:9" */
static bool read_member(const char *line, struct member *member)
{
	static const char fd_label[] = "tfd:", inode_label[] = " ino:";
	const char *inode = strstr(line, inode_label);

	if (strncmp(line, fd_label, strlen(fd_label)) != 0 || !inode)
		return false;
	member->fd = (int)strtol(line + strlen(fd_label), NULL, 10);
	member->inode = strtoul(inode + strlen(inode_label), NULL, 16);
	return member->inode != 0;
}

bool descriptors_search_members(int poller, bool (*visit)(struct member member, void *argument),
				void *argument)
{
	struct member member;
	char line[256];
	bool found = false;

	snprintf(line, sizeof(line), "/proc/self/fdinfo/%d", poller);

	FILE *info = fopen(line, "re");

	if (!info)
		return false;
	while (!found && fgets(line, sizeof(line), info))
		found = read_member(line, &member) && visit(member, argument);
	fclose(info);
	return found;
}

ino_t descriptor_socket_inode(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}
