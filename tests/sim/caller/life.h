/* One communicator from its init to its finalize, with a thread for each end of its connection. */
#ifndef RAILSCOPE_SIM_CALLER_LIFE_H
#define RAILSCOPE_SIM_CALLER_LIFE_H

/* Any number of threads may call it at once. */
void life_play(void);

#endif
