/* The linker routes the plugin's allocations here, to be counted, filled with rubbish or refused.
 */
#ifndef RAILSCOPE_SIM_HEAP_H
#define RAILSCOPE_SIM_HEAP_H

#include <stddef.h>

/* The simulation's own among them. */
extern long heap_blocks;
/* That one of the plugin's fails, for one_in(). */
extern unsigned heap_failure_odds;

/* For the simulation: not cleared, and never NULL. Ends with free(). */
void *heap_take(size_t size);

#define NEW(type, ...) \
	({ \
		type *made = heap_take(sizeof(type)); \
		*made = (type){__VA_ARGS__}; \
		made; \
	})

#endif
