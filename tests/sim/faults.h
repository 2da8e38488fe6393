/* What goes wrong in a run. Traffic sets faults off, so that they strike where there is work. */
#ifndef RAILSCOPE_SIM_FAULTS_H
#define RAILSCOPE_SIM_FAULTS_H

#include "tests/sim/network.h"

void faults_begin(void);
void faults_end(void);
void faults_note_traffic(struct adapter *from, struct adapter *to, bool write);
/* Has the next fault strike this host now, if any is left. */
void faults_provoke(unsigned host);
void faults_kill(unsigned host);

/* Each counts one more call that can fail, and returns whether it is the one that is to. */
bool faults_take_call(void);
bool faults_take_allocation(void);

/* When the last fault so far began or is to heal. */
int64_t faults_settled_at(void);
bool faults_struck(void);
/* Whether a host has lost its large messages or its writes for good. */
bool faults_left_black_hole(void);
/* Whether anything has happened for which a rail may rightly be blamed. */
bool faults_harmed_rails(void);

#endif
