/* Looking through this process's descriptors, for those that a library keeps to itself. */
#ifndef RAILSCOPE_FABRIC_DESCRIPTORS_H
#define RAILSCOPE_FABRIC_DESCRIPTORS_H

#include <stdbool.h>

/* Returns true to end the search. */
typedef bool descriptor_visitor(int fd, void *argument);

/* The one that the next open would get, or -1. */
int descriptors_next(void);

/* Each returns the descriptor at which the search ended, or -1. */
int descriptors_search(descriptor_visitor *visit, void *argument);
/* The same, but it tries those around `guess` first, and so may visit them twice. */
int descriptors_search_near(int guess, descriptor_visitor *visit, void *argument);
/* Only those that `poller` watches: none, unless that is an epoll descriptor. Needs /proc. */
int descriptors_search_polled(int poller, descriptor_visitor *visit, void *argument);

#endif
