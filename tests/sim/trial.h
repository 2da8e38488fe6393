/* Runs happen in a child process, so that a crash or a hang is one more failure to report. */
#ifndef RAILSCOPE_SIM_TRIAL_H
#define RAILSCOPE_SIM_TRIAL_H

#include <stdbool.h>
#include <stdint.h>

/* Each prints what it finds, with a command to replay any failure, and returns whether all passed.
 */
bool seeds_pass(uint64_t first, uint64_t count);
/* Fails just that one of the calls in a short life, */
bool failed_call_passes(uint64_t seed, unsigned call);
/* or each in turn: of the libfabric calls, only every so many. */
bool failed_calls_pass(uint64_t seed, unsigned stride);
bool slowdowns_pass(uint64_t first, uint64_t count);
bool incasts_pass(uint64_t first, uint64_t count);
bool threads_pass(uint64_t first, uint64_t count);
bool crowd_passes(uint64_t seed, unsigned peers);

/* These print nothing. After a failure, the report tells of it. */
bool seeds_pass_quietly(uint64_t first, uint64_t end);
bool short_life_fails_over(uint64_t seed);
void print_failure(void);

#endif
