/* Payloads that tell one message, and one place in it, from another. */
#ifndef RAILSCOPE_TESTS_PATTERN_H
#define RAILSCOPE_TESTS_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void pattern_fill(void *buffer, size_t size, uint64_t message);
/* The offset of the first wrong byte, or `size` if there is none. */
size_t pattern_matching(const void *buffer, size_t size, uint64_t message);

/* Poison marks memory that nobody may write or send. No payload contains its byte. */
void poison_fill(void *buffer, size_t size);
bool poison_intact(const void *buffer, size_t size);

#endif
