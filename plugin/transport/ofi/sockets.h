/*
 * The sockets that libfabric's `tcp` and `net` (1.17 to 2.6) hold for one iface. The provider does
 * not show them, but they need care that it does not take:
 *
 * - None is close-on-exec, and a child that holds them keeps a dead rank's connections open.
 * - An accepted socket blocks until the client's request is whole, so half a request hangs a poll.
 * - A silent client costs a descriptor. If its endpoint closes, the socket is forgotten, and its
 *   first bytes then make the provider use freed memory.
 *
 * They are found in /proc, as the members of the domain's epoll descriptor. Calls need whatever
 * lock covers the iface, and do nothing on zeroed memory.
 */
#pragma once

#include "plugin/transport/address.h"
#include "plugin/util/list.h"

struct sockets {
	bool sought;
	bool found;
	int poller;
	struct list link;
};

/* An endpoint now listens at this address. `guess` is descriptors_next() from before it did. */
void sockets_guard(struct sockets *sockets, const struct address *local, int guess);
/*
 * Before that endpoint closes: shuts down its listener and all that it has accepted, and has
 * `drive` make the provider let go of them.
 */
void sockets_release(const struct sockets *sockets, const struct address *local,
		     void (*drive)(void *argument), void *argument);
/* Gives those that it has by now close-on-exec and a keepalive. */
void sockets_set_options(const struct sockets *sockets);
/* While this is on, closing one resets its connection and drops what it has yet to send. */
void sockets_reset_on_close(const struct sockets *sockets, bool on);
/* Before the domain closes. */
void sockets_forget(struct sockets *sockets);

/* Around a fork, for all ifaces. The child closes its copies. */
void sockets_before_fork(void);
void sockets_after_fork(bool in_child);
