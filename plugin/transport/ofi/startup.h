/* Starts libfabric with the settings that only its environment variables can make. */
#pragma once

/* Call it before anything else in libfabric. A choice that the user has made stands. */
void libfabric_start(void);
