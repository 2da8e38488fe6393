#include "plugin/transport/ofi/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin/transport/ofi/descriptors.h"

/* The provider handles a hundred or so sockets in one poll. */
enum { SOCKETS_PER_DRIVE = 64 };
/* So a connection outlasts an outage of ten minutes. */
enum { KEEPALIVE_IDLE_S = 15, KEEPALIVE_INTERVAL_S = 5, KEEPALIVE_PROBES = 120 };

static pthread_mutex_t ifaces_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list ifaces = {&ifaces, &ifaces};

static bool is_still_open(struct member member)
{
	return descriptor_socket_inode(member.fd) == member.inode;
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

static bool is_the_one(struct member member, void *argument)
{
	const struct member *wanted = argument;

	return member.fd == wanted->fd && member.inode == wanted->inode;
}

static bool watches(int poller, void *wanted)
{
	return !option_of(poller, SO_TYPE) &&
	       descriptors_search_members(poller, is_the_one, wanted);
}

static void close_on_exec(int fd)
{
	fcntl(fd, F_SETFD, FD_CLOEXEC);
}

/* The other end may have been closed while the rail was dead, and only a packet finds that out. */
static void keep_alive(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_S}, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
}

static bool set_options_if_new(struct member member, void *unused)
{
	(void)unused;
	if (!fcntl(member.fd, F_GETFD) && is_still_open(member)) {
		close_on_exec(member.fd);
		keep_alive(member.fd);
	}
	return false;
}

static bool set_linger(struct member member, void *linger)
{
	if (is_still_open(member))
		setsockopt(member.fd, SOL_SOCKET, SO_LINGER, linger, sizeof(struct linger));
	return false;
}

static void find_poller(struct sockets *sockets, int listener)
{
	struct member wanted = {listener, descriptor_socket_inode(listener)};

	sockets->sought = true;
	sockets->poller = descriptors_search_near(listener, watches, &wanted);
	sockets->found = sockets->poller >= 0;
	if (!sockets->found)
		return;
	close_on_exec(sockets->poller);
	pthread_mutex_lock(&ifaces_lock);
	list_append(&ifaces, &sockets->link);
	pthread_mutex_unlock(&ifaces_lock);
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
	close_on_exec(listener);
	keep_alive(listener);
	setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &moment, sizeof(moment));
	setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &longest, sizeof(longest));
	if (!sockets->sought)
		find_poller(sockets, listener);
}

struct shutting {
	const struct address *local;
	int poller;
	size_t count;
};

static bool shut_if_bound(int fd, void *argument)
{
	struct shutting *shutting = argument;

	if (is_bound_to(fd, shutting->local)) {
		shutdown(fd, SHUT_RDWR);
		shutting->count++;
	}
	return false;
}

static bool shut_member(struct member member, void *shutting)
{
	return shut_if_bound(member.fd, shutting);
}

/*
 * Before 2.2 the provider takes the end of a half-accepted socket for "try again" if errno happens
 * to say so, and may never come back to it. Every socket that it has taken up is non-blocking.
 */
static bool close_if_forgotten(int fd, void *argument)
{
	const struct shutting *shutting = argument;

	if (is_bound_to(fd, shutting->local) && !(fcntl(fd, F_GETFL) & O_NONBLOCK)) {
		epoll_ctl(shutting->poller, EPOLL_CTL_DEL, fd, NULL);
		close(fd);
	}
	return false;
}

void sockets_release(const struct sockets *sockets, const struct address *local,
		     void (*drive)(void *argument), void *argument)
{
	struct shutting shutting = {local, .poller = sockets->poller};

	if (sockets->found)
		descriptors_search_members(sockets->poller, shut_member, &shutting);
	/* Reading the poller's members takes a descriptor, and there may be none left. */
	if (!shutting.count)
		descriptors_search(shut_if_bound, &shutting);
	for (size_t driven = 0; driven < shutting.count; driven += SOCKETS_PER_DRIVE) {
		errno = 0;
		drive(argument);
	}
	if (sockets->found && FI_VERSION_LT(fi_version(), FI_VERSION(2, 2)))
		descriptors_search_hung_up(close_if_forgotten, &shutting);
}

void sockets_set_options(const struct sockets *sockets)
{
	if (sockets->found)
		descriptors_search_members(sockets->poller, set_options_if_new, NULL);
}

void sockets_reset_on_close(const struct sockets *sockets, bool on)
{
	if (sockets->found)
		descriptors_search_members(sockets->poller, set_linger,
					   &(struct linger){.l_onoff = on});
}

void sockets_forget(struct sockets *sockets)
{
	if (!sockets->found)
		return;
	sockets->found = false;
	pthread_mutex_lock(&ifaces_lock);
	list_remove(&sockets->link);
	pthread_mutex_unlock(&ifaces_lock);
}

/* Noted by the parent, because the child shares its pollers, and would see what it does next. */
static struct members {
	size_t count;
	struct member *all;
} inherited;

static bool take_note(struct member member, void *unused)
{
	bool full = (inherited.count & (inherited.count - 1)) == 0;
	struct member *all =
		full ? realloc(inherited.all, MAX(2 * inherited.count, 1) * sizeof(*all))
		     : inherited.all;

	(void)unused;
	if (all) {
		inherited.all = all;
		all[inherited.count++] = member;
	}
	return false;
}

void sockets_before_fork(void)
{
	pthread_mutex_lock(&ifaces_lock);
	list_for_each (sockets, &ifaces, struct sockets, link)
		descriptors_search_members(sockets->poller, take_note, NULL);
}

static void close_inherited(void)
{
	for (size_t i = 0; i < inherited.count; i++) {
		if (is_still_open(inherited.all[i]))
			close(inherited.all[i].fd);
	}
	list_for_each (sockets, &ifaces, struct sockets, link)
		close(sockets->poller);
	list_init(&ifaces);
}

void sockets_after_fork(bool in_child)
{
	if (in_child)
		close_inherited();
	free(inherited.all);
	inherited = (struct members){0};
	pthread_mutex_unlock(&ifaces_lock);
}
