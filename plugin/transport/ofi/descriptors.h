/* Looking through this process's descriptors, for those that a library keeps to itself. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Returns true to end the search. */
typedef bool descriptor_visitor(int fd, void *argument);

/* The one that the next open would get, or -1. */
int descriptors_next(void);

/* Each returns the descriptor at which the search ended, or -1. */
int descriptors_search(descriptor_visitor *visit, void *argument);
/* The same, but it tries those around `guess` first, and so may visit them twice. */
int descriptors_search_near(int guess, descriptor_visitor *visit, void *argument);
/* Only those whose other end has hung up. It is quick, and may miss any beyond a wide gap. */
int descriptors_search_hung_up(descriptor_visitor *visit, void *argument);

/* What an epoll descriptor watches. The number may have gone to another file, unlike the inode. */
struct member {
	int fd;
	ino_t inode;
};

/* Visits none unless `poller` is an epoll descriptor. Returns whether a visit ended the search. */
bool descriptors_search_members(int poller, bool (*visit)(struct member member, void *argument),
				void *argument);
/* 0 for anything but a socket. */
ino_t descriptor_socket_inode(int fd);
