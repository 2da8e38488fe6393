/* Where this process stands among those that srun, mpirun, torchrun or a person has started. */
#pragma once

#include "common/options.h"
#include "events.h"
#include "tools/run/hostlist.h"
#include "tools/run/tcp.h"

enum { ROOT_ADDRESSES_MAX = 16 };

struct launch {
	/* From the options, if they were given. launch_resolve() fills in the rest. */
	int rank;
	int size;
	int port;
	int64_t wait;
	const char *root_option;
	const char *hosts_option;

	char host[HOST_NAME_BYTES];
	char job_id[JOB_ID_BYTES];
	struct hostlist hosts;			      /* empty if nobody has told */
	struct tcp_address roots[ROOT_ADDRESSES_MAX]; /* where rank 0 may be */
	int root_count;
};

/* clang-format off */
#define LAUNCH_DEFAULTS {.rank = RANK_UNKNOWN, .port = 10169, .wait = 60 * NS_PER_S}

#define LAUNCH_OPTION_ROWS(launch) \
	{"hosts", "LIST", option_text, &(launch).hosts_option, \
	 .help = "all the hosts, as in node[01-08],extra, or a host file.\n" \
		 "By hand, this is enough; under a launcher, it names\n" \
		 "absent ones"}, \
	{"rank", "N", option_integer, &(launch).rank, "of this process, from 0", \
	 0, HOSTS_MAX - 1, 0}, \
	{"ranks", "N", option_integer, &(launch).size, "how many processes there are", \
	 2, HOSTS_MAX, 0}, \
	{"root", "HOST", option_text, &(launch).root_option, \
	 .help = "where rank 0 runs; HOST:PORT sets --port too"}, \
	{"port", "N", option_integer, &(launch).port, "on which rank 0 listens (10169)", \
	 1, UINT16_MAX, 0}, \
	{"wait", "TIME", option_duration, &(launch).wait, \
	 .help = "for the others to start (60s)"}
/* clang-format on */

/* Whether options or a launcher's variables say that there are other processes. */
bool launch_has_company(const struct launch *launch);

/* Options come before variables. Returns false after a usage error. */
bool launch_resolve(struct launch *launch);
void launch_release(struct launch *launch);
