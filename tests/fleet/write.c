/*
 * fleet-write DIRECTORY HOSTS CULPRIT: writes what each exporter of a hung job would answer, into a
 * file named for the host's number. Each host has 8 ranks, and each rank 48 communicators.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/pack.h"
#include "tests/fleet/model.h"

static void write_host(const char *directory, const struct plan *plan, const struct job *job,
		       unsigned host, struct state_snapshot *snapshot)
{
	g_autofree char *path = g_strdup_printf("%s/%u", directory, host);
	g_autoptr(GByteArray) evidence = evidence_new();
	struct host_report report = {0};

	snprintf(report.name, sizeof(report.name), "gpu%u", host);
	pack_host(evidence, &report);
	for (unsigned place = 0; place < plan->ranks_per_host; place++) {
		job_describe_rank(job, host * plan->ranks_per_host + place, snapshot);
		pack_abridged(evidence, snapshot);
	}
	if (!g_file_set_contents_full(path, (const char *)evidence->data, evidence->len, 0, 0644,
				      NULL))
		errx(1, "cannot write %s", path);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: fleet-write DIRECTORY HOSTS CULPRIT");

	struct plan plan = {(unsigned)strtoul(argv[2], NULL, 10), 8, 48, true, FAULT_ABSENT_RANK,
			    (unsigned)strtoul(argv[3], NULL, 10)};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct state_snapshot *snapshot = snapshot_new();
	struct job *job = job_run(&plan, random);

	for (unsigned host = 0; host < plan.hosts; host++)
		write_host(argv[1], &plan, job, host, snapshot);
	job_free(job);
	free(snapshot);
	return 0;
}
