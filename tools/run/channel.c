#include "tools/run/channel.h"

#include <err.h>
#include <errno.h>
#include <sys/socket.h>

bool channel_pair(int ends[2])
{
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0)
		return true;
	warn("cannot make a socket pair");
	return false;
}

bool channel_send(int channel, const void *data, size_t size)
{
	for (size_t sent = 0; sent < size;) {
		ssize_t count = send(channel, (const char *)data + sent, size - sent, MSG_NOSIGNAL);

		if (count > 0)
			sent += (size_t)count;
		else if (errno != EINTR)
			return false;
	}
	return true;
}

bool channel_receive(int channel, void *data, size_t size)
{
	for (size_t received = 0; received < size;) {
		ssize_t count = recv(channel, (char *)data + received, size - received, 0);

		if (count > 0)
			received += (size_t)count;
		else if (count == 0 || errno != EINTR)
			return false;
	}
	return true;
}

bool channel_gather(int channel, void *data, size_t size, size_t *filled)
{
	ssize_t count = recv(channel, (char *)data + *filled, size - *filled, MSG_DONTWAIT);

	if (count > 0)
		*filled += (size_t)count;
	return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

bool channel_swap(int channel, const void *mine, void *theirs, size_t size)
{
	return channel_send(channel, mine, size) && channel_receive(channel, theirs, size);
}
