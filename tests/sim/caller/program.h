/* The program that has loaded the plugin: its environment, and its log. */
#ifndef RAILSCOPE_SIM_CALLER_PROGRAM_H
#define RAILSCOPE_SIM_CALLER_PROGRAM_H

#include "nccl_abi.h"
#include "tests/sim/report.h"

extern const struct nccl_net_v11 ncclNetPlugin_v11;
#define PLUGIN ncclNetPlugin_v11

enum { NO_HOST = -1 };

/* Whose call is under way. The timer is no host's. */
extern int calling_host;

/* Names the scenario's rails to the plugin, with a device for each host. */
void program_begin(void);
/* Sets what the provider needs beyond that. With `try_without`, init must refuse to do without. */
void program_set_needed_variables(bool try_without);
enum nccl_result program_init(void **context, uint64_t id);
/* Has the plugin free its list of NICs, which it would keep until the next init. */
void program_end(void);

/* Whether the plugin has warned since any call of this run was made to fail. */
bool program_was_warned(void);

/* Whether the call was made to fail, and so may be repeated. Any other failure is a violation. */
#define FAILED_BY_FAULT(call) \
	({ \
		uint64_t before = report->tallies[TALLY_FAILED_CALLS]; \
		excuse_failure(call, before, #call); \
	})
bool excuse_failure(enum nccl_result result, uint64_t failed_calls_before, const char *call);

#endif
