#pragma once

#include <stdbool.h>

/*
 * The syntax of NCCL_SOCKET_IFNAME and NCCL_IB_HCA: prefixes between commas, each with an optional
 * ":port". A leading '^' excludes them instead, and then a '=' makes them whole names. An unset or
 * empty filter passes everything. Spaces, semicolons and quotes count as commas.
 */
bool name_filter_passes(const char *filter, const char *name);
/* An entry that gives a port then matches only that one. `name` may end with its own ":port". */
bool name_filter_passes_port(const char *filter, const char *name, unsigned port);
/* Whether it asks for that name in full, and not by a prefix. `port` is 0 where there is none. */
bool name_filter_names(const char *filter, const char *name, unsigned port);

/* Warns if NCCL would read this variable otherwise than it was meant. */
void name_filter_warn(const char *variable);
