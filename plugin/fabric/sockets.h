#ifndef RAILSCOPE_FABRIC_SOCKETS_H
#define RAILSCOPE_FABRIC_SOCKETS_H

#include "plugin/fabric/address.h"

/*
 * Shuts down, without closing, every socket of this process whose local end is this IP address
 * and port: an endpoint's listener and all that it has accepted. Returns whether there was any.
 *
 * libfabric's `tcp` and `net` (1.17 to 2.6) forget a socket that an endpoint has accepted but whose
 * first bytes have yet to come. Once the endpoint is closed, the socket leaks, and those bytes make
 * the provider use freed memory. Shut down first, such a socket is reaped by the next poll.
 */
bool sockets_shut_down(const struct address *local);

#endif
