/* A TCP connection that is made only to see whether the other end accepts it. */
#pragma once

#include "plugin/transport/transport.h"

/* `from` is a socket address of the same family, whose port is ignored. Returns -1 if it fails. */
int dial_begin(const void *from, const struct address *to);
bool dial_has_ended(int dial, enum presence *answer);
void dial_close(int dial);
