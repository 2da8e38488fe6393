#pragma once

#include <stdio.h>

/*
 * A stream that compresses into `packed` as it is written, so that the plain text, some twenty
 * times larger, is never in memory. Closing it leaves `packed` open. NULL if memory runs out.
 */
FILE *gzip_open(FILE *packed);
