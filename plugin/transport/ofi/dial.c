#include "plugin/transport/ofi/dial.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

int dial_begin(const void *from, const struct address *to)
{
	/* The listener defers its accept until data comes, so after a reset it never sees this. */
	static const struct linger reset_on_close = {.l_onoff = 1};
	struct sockaddr_in6 source = {0};

	memcpy(&source, from, MIN(to->size, sizeof(source)));
	source.sin6_port = 0;

	int dial = socket(source.sin6_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (dial < 0)
		return -1;
	setsockopt(dial, SOL_SOCKET, SO_LINGER, &reset_on_close, sizeof(reset_on_close));
	setsockopt(dial, IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int));
	setsockopt(dial, IPPROTO_IPV6, IPV6_RECVERR, &(int){1}, sizeof(int));
	if (!bind(dial, (const struct sockaddr *)&source, to->size) &&
	    (!connect(dial, (const struct sockaddr *)to->bytes, to->size) || errno == EINPROGRESS))
		return dial;
	close(dial);
	return -1;
}

/* A firewall's "port unreachable" reads as ECONNREFUSED too. A closed port answers with a reset. */
static bool was_refused_by_icmp(int dial)
{
	return recvmsg(dial, &(struct msghdr){0}, MSG_ERRQUEUE | MSG_DONTWAIT) >= 0;
}

/* A connection that was made and then reset says nothing of the listener. */
bool dial_has_ended(int dial, enum presence *answer)
{
	int error = 0;

	if (poll(&(struct pollfd){dial, .events = POLLOUT}, 1, 0) != 1)
		return false;
	getsockopt(dial, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	if (!error || (error == ECONNREFUSED && !was_refused_by_icmp(dial)))
		*answer = error ? PRESENCE_REFUSED : PRESENCE_LISTENING;
	return true;
}

void dial_close(int dial)
{
	close(dial);
}
