/* Ordinary TCP, for what does not go through the plugin. */
#pragma once

#include "common/text.h"

struct tcp_address {
	char host[256];
	int port;
};

/* Reads HOST, HOST:PORT, [IPv6]:PORT or a bare IPv6 address. With no port, keeps the one there. */
bool tcp_parse(const char *text, struct tcp_address *address);
struct text tcp_format(const struct tcp_address *address);

/* Tries each of the host's addresses for up to `timeout`. Returns a socket, or -1 and why not. */
int tcp_dial(const struct tcp_address *address, int64_t timeout, struct text *error);

/* Listens on every address, IPv4 and IPv6, without blocking. Returns -1 and sets errno. */
int tcp_listen(int port);
int tcp_accept(int listener);

/* Makes a send or a receive fail when it has waited for so long; 0 waits for ever. */
void tcp_set_timeout(int socket, int64_t timeout);
