#pragma once

#include <stdbool.h>

/*
 * The syntax of NCCL_SOCKET_IFNAME and NCCL_IB_HCA: prefixes between commas, each with an optional
 * ":port". A leading '^' excludes them instead, and then a '=' makes them whole names. An unset or
 * empty filter passes everything.
 */
bool name_filter_passes(const char *filter, const char *name);
