/* Starts libfabric with the settings that only its environment variables can make. */
#ifndef RAILSCOPE_FABRIC_STARTUP_H
#define RAILSCOPE_FABRIC_STARTUP_H

/* Call it before anything else in libfabric. A variable that the user has set is left alone. */
void libfabric_start(void);

#endif
