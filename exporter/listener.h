#pragma once

#include "common/text.h"

/*
 * Listens on HOST:PORT, [IPV6]:PORT, or :PORT for every address of both families. Returns the
 * socket, or -1 after saying why on stderr.
 */
int listener_open(const char *address);

/* The address that it got, as in a URL. */
struct text listener_address(int fd);
