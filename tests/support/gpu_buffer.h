/* Memory of the stand-in GPU, with a second address at which a test can look at it. */
#pragma once

#include <stddef.h>

/* Returns the device address, which the CPU cannot touch. Ends the process if it fails. */
char *gpu_buffer_allocate(size_t size, char **view);
void gpu_buffer_free(char *address, char *view, size_t size);
