/* Signals are the host program's. */
#pragma once

#include <signal.h>

/*
 * Holds back all but faults in the calling thread, and returns its mask as it was. A thread that
 * any library starts meanwhile inherits that, and so never takes a signal.
 */
sigset_t signals_hold(void);
void signals_resume(const sigset_t *before);

/*
 * Debian's libfabric loads a library that takes over SIGINT, SIGTERM and the faults, and answers
 * each with exit(1). This gives them back to whoever had them when the plugin was loaded.
 */
void signals_give_back(void);
