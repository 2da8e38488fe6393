#pragma once

#include <stdbool.h>

/*
 * The syntax of NCCL_SOCKET_IFNAME and NCCL_IB_HCA: prefixes between commas, each with an optional
 * ":port". A leading '^' excludes them instead, and then a '=' makes them whole names. An unset or
 * empty filter passes everything.
 */
bool name_filter_passes(const char *filter, const char *name);
/* An entry that gives a port then matches only that one. `name` may end with its own ":port". */
bool name_filter_passes_port(const char *filter, const char *name, unsigned port);
