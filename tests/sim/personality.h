/* What each real provider demands and promises, from its manual page and its source. */
#ifndef RAILSCOPE_SIM_PERSONALITY_H
#define RAILSCOPE_SIM_PERSONALITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum family { FAMILY_TCP, FAMILY_EFA, FAMILY_CXI };

struct personality {
	const char *name; /* as RAILSCOPE_PROVIDER takes it, and its fabric's */
	const char *provider;
	enum family family;
	uint32_t address_format;
	size_t address_bytes;
	uint64_t mode;
	int mr_mode;
	uint32_t oldest_library;
	size_t data_bytes; /* in a completion */
	size_t inject_bytes;
	size_t largest_send;
	size_t largest_write;
	bool orders_sends;
	bool orders_writes;
	bool dials;  /* refuses posts until it has a connection */
	bool direct; /* efa-direct: see `personalities` */
};

enum { PERSONALITY_COUNT = 3 };

extern const struct personality personalities[PERSONALITY_COUNT];

#endif
