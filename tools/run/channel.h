/* A stream socket between two ranks, for what NCCL would send over its bootstrap network. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Makes both ends of a channel on this host, or says why not. */
bool channel_pair(int ends[2]);

/* These wait, and return false once the other end has gone. */
bool channel_send(int channel, const void *data, size_t size);
bool channel_receive(int channel, void *data, size_t size);

/* Does not wait: adds what has come to the *filled bytes of `data`. */
bool channel_gather(int channel, void *data, size_t size, size_t *filled);

/* Both ends call it, so it is a barrier too. */
bool channel_swap(int channel, const void *mine, void *theirs, size_t size);
