/* Finds the hosts of a job, and asks their exporters for its evidence, all at once. */
#pragma once

#include <glib.h>

#include "common/options.h"
#include "common/pack.h"

struct job_options {
	const char *job_id;
	const char *hosts;
	const char *prometheus;
	const char *ca_file;
	bool https;
	int port;
	int64_t timeout;
};

#define JOB_OPTIONS_DEFAULT \
	{ \
		.port = 10168, .timeout = 4 * NS_PER_S \
	}

/* clang-format off */
#define JOB_OPTION_ROWS(options) \
	{"job", "ID", option_text, &(options)->job_id, \
	 .help = "look at this job only; under Slurm, on all its hosts"}, \
	{"hosts", "LIST", option_text, &(options)->hosts, \
	 .help = "ask the exporters of these hosts, such as gpu[01-16]"}, \
	{"prometheus", "URL", option_text, &(options)->prometheus, \
	 .help = "ask those on which this Prometheus has seen the job"}, \
	{"port", "PORT", option_integer, &(options)->port, .least = 1, .most = 65535, \
	 .help = "the exporters' port (10168)"}, \
	{"https", NULL, option_flag, &(options)->https, .help = "the exporters speak TLS"}, \
	{"ca-file", "FILE", option_text, &(options)->ca_file, \
	 .help = "trust these certificates in place of the system's"}, \
	{"timeout", "TIME", option_duration, &(options)->timeout, \
	 .help = "for each host's answer (4s)"}
/* clang-format on */

struct job_host {
	char *name;
	char *url; /* of its exporter, with no path */
};

enum job_search {
	JOB_NOT_SOUGHT, /* no option asks for hosts, and no Slurm knows the job */
	JOB_FOUND,
	JOB_SEARCH_FAILED, /* and has said why on stderr */
};

/*
 * `hosts` is an array of struct job_host, for g_array_unref() whatever the outcome. The job's id
 * becomes the one that its processes have.
 */
enum job_search job_find_hosts(struct job_options *options, bool ask_slurm, GArray **hosts);

/* Gets the evidence of each host as it comes, or else NULL and why not. */
typedef void job_answer(void *context, const struct job_host *host, const GByteArray *evidence,
			const char *error);

void job_ask(const struct job_options *options, const GArray *hosts, job_answer *answer,
	     void *context);
