#include "plugin/fabric/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin/fabric/descriptors.h"

/* The provider handles a hundred or so sockets in one poll. */
enum { SOCKETS_PER_DRIVE = 64 };

static pthread_mutex_t lanes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list lanes = {&lanes, &lanes};

/* Descriptors that may be closed and reused before they are looked at again. */
struct notes {
	size_t count;
	struct note {
		int fd;
		uint64_t cookie;
	} * all;
};

/* A number that no other socket has ever had; 0 if this is no socket. */
static uint64_t cookie_of(int fd)
{
	uint64_t cookie = 0;

	getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
	return cookie;
}

static bool take_note(int fd, void *argument)
{
	struct notes *notes = argument;
	bool full = (notes->count & (notes->count - 1)) == 0;
	struct note *all =
		full ? realloc(notes->all, MAX(2 * notes->count, 1) * sizeof(*all)) : notes->all;

	if (all) {
		notes->all = all;
		all[notes->count++] = (struct note){fd, cookie_of(fd)};
	}
	return false;
}

static bool is_still_open(const struct note *note)
{
	return note->cookie && cookie_of(note->fd) == note->cookie;
}

static int option_of(int fd, int name)
{
	int value = 0;

	getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
	return value;
}

/* The host program may have a UDP socket with the same numbers. */
static bool is_bound_to(int fd, const struct address *local)
{
	struct sockaddr_in6 name = {0};
	socklen_t size = sizeof(name);

	return !getsockname(fd, (struct sockaddr *)&name, &size) && size == local->size &&
	       size <= sizeof(name) && memcmp(&name, local->bytes, size) == 0 &&
	       option_of(fd, SO_TYPE) == SOCK_STREAM;
}

static bool listens_at(int fd, void *local)
{
	return is_bound_to(fd, local) && option_of(fd, SO_ACCEPTCONN);
}

static bool is_the_one(int fd, void *wanted)
{
	return fd == *(int *)wanted;
}

static bool watches(int poller, void *wanted)
{
	return !cookie_of(poller) && descriptors_search_polled(poller, is_the_one, wanted) >= 0;
}

static bool seal(int fd, void *unused)
{
	(void)unused;
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	return false;
}

static void find_poller(struct sockets *sockets, int listener)
{
	sockets->sought = true;
	sockets->poller = descriptors_search_near(listener, watches, &listener);
	sockets->found = sockets->poller >= 0;
	if (!sockets->found)
		return;
	seal(sockets->poller, NULL);
	pthread_mutex_lock(&lanes_lock);
	list_append(&lanes, &sockets->link);
	pthread_mutex_unlock(&lanes_lock);
}

void sockets_guard(struct sockets *sockets, const struct address *local, int guess)
{
	/* Accepted sockets inherit this, the shortest that is not for ever. */
	static const struct timeval moment = {.tv_usec = 1};
	/* The kernel keeps a client to itself until it has sent something. */
	static const int longest = INT_MAX;
	int listener = descriptors_search_near(guess, listens_at, (void *)local);

	if (listener < 0)
		return;
	seal(listener, NULL);
	setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &moment, sizeof(moment));
	setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &longest, sizeof(longest));
	if (!sockets->sought)
		find_poller(sockets, listener);
}

struct shutting {
	const struct address *local;
	size_t count;
	struct notes half_accepted;
};

static bool shut_if_bound(int fd, void *argument)
{
	struct shutting *shutting = argument;

	if (!is_bound_to(fd, shutting->local))
		return false;
	if (!(fcntl(fd, F_GETFL) & O_NONBLOCK))
		take_note(fd, &shutting->half_accepted);
	shutdown(fd, SHUT_RDWR);
	shutting->count++;
	return false;
}

/* 1.17 takes the end of such a socket for "try again" if errno says so, and never comes back. */
static void close_forgotten(int poller, const struct notes *half_accepted)
{
	for (size_t i = 0; i < half_accepted->count; i++) {
		int fd = half_accepted->all[i].fd;

		if (!is_still_open(&half_accepted->all[i]) || fcntl(fd, F_GETFL) & O_NONBLOCK)
			continue;
		epoll_ctl(poller, EPOLL_CTL_DEL, fd, NULL);
		close(fd);
	}
}

void sockets_release(const struct sockets *sockets, const struct address *local,
		     void (*drive)(void *argument), void *argument)
{
	struct shutting shutting = {.local = local};

	if (sockets->found)
		descriptors_search_polled(sockets->poller, shut_if_bound, &shutting);
	/* Reading the poller's members takes a descriptor, and there may be none left. */
	if (!shutting.count)
		descriptors_search(shut_if_bound, &shutting);
	for (size_t driven = 0; driven < shutting.count; driven += SOCKETS_PER_DRIVE) {
		errno = 0;
		drive(argument);
	}
	if (sockets->found)
		close_forgotten(sockets->poller, &shutting.half_accepted);
	free(shutting.half_accepted.all);
}

void sockets_seal(const struct sockets *sockets)
{
	if (sockets->found)
		descriptors_search_polled(sockets->poller, seal, NULL);
}

void sockets_forget(struct sockets *sockets)
{
	if (!sockets->found)
		return;
	sockets->found = false;
	pthread_mutex_lock(&lanes_lock);
	list_remove(&sockets->link);
	pthread_mutex_unlock(&lanes_lock);
}

/* Noted by the parent, because the child shares its pollers, and would see what it does next. */
static struct notes inherited;

void sockets_before_fork(void)
{
	pthread_mutex_lock(&lanes_lock);
	list_for_each (sockets, &lanes, struct sockets, link)
		descriptors_search_polled(sockets->poller, take_note, &inherited);
}

static void close_inherited(void)
{
	for (size_t i = 0; i < inherited.count; i++) {
		if (is_still_open(&inherited.all[i]))
			close(inherited.all[i].fd);
	}
	list_for_each (sockets, &lanes, struct sockets, link)
		close(sockets->poller);
	list_init(&lanes);
}

void sockets_after_fork(bool in_child)
{
	if (in_child)
		close_inherited();
	else
		free(inherited.all);
	inherited = (struct notes){0};
	pthread_mutex_unlock(&lanes_lock);
}
