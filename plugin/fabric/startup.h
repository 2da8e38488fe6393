/* Starts libfabric with the settings that only its environment variables can make. */
#ifndef RAILSCOPE_FABRIC_STARTUP_H
#define RAILSCOPE_FABRIC_STARTUP_H

/* Call it before anything else in libfabric. A choice that the user has made stands. */
void libfabric_start(void);

#endif
