/* The linker routes the plugin's allocations here, to be counted, filled with rubbish or refused.
 */
#ifndef RAILSCOPE_SIM_HEAP_H
#define RAILSCOPE_SIM_HEAP_H

#include <stddef.h>

/* The simulation's own among them. */
extern long heap_blocks;
/* All that the plugin has ever been given, whether or not it has freed it since. */
extern size_t heap_bytes_granted;
/* That one of the plugin's fails, for one_in(). */
extern unsigned heap_failure_odds;

/* For the simulation: not cleared, and never NULL. Ends with free(). */
void *heap_take(size_t size);
/* Likewise, anonymous memory that stays. */
void *heap_map(size_t size, int protection, int sharing);

#define NEW(type, ...) \
	({ \
		type *made = heap_take(sizeof(type)); \
		*made = (type){__VA_ARGS__}; \
		made; \
	})

#endif
