/* The commands' payloads, and poison to put around them. */
#pragma once

#include "tools/run/pattern.h"

/* Poison marks memory that nobody may write or send. No payload contains its byte. */
void poison_fill(void *buffer, size_t size);
bool poison_intact(const void *buffer, size_t size);
