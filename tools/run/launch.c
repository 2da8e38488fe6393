#include "tools/run/launch.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "plugin/util/parse.h"

struct launcher {
	const char *rank;
	const char *size;
	const char *job_id;
	const char *root;  /* a host, or Open MPI's URI of mpirun */
	const char *hosts; /* the first of which has rank 0 */
};

/* torchrun and mpirun may run inside a Slurm step, whose variables they pass on. */
static const struct launcher launchers[] = {
	{"RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID", .root = "MASTER_ADDR"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE",
	 .root = "OMPI_MCA_orte_hnp_uri"},
	{"PMI_RANK", "PMI_SIZE", "PMI_JOBID", .hosts = "SLURM_STEP_NODELIST"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID", .hosts = "SLURM_STEP_NODELIST"},
	{"SLURM_PROCID", "SLURM_NTASKS", "SLURM_JOB_ID", .hosts = "SLURM_JOB_NODELIST"},
	{0},
};

static const char *variable(const char *name)
{
	const char *value = name ? getenv(name) : NULL;

	return value && *value ? value : NULL;
}

/* The last, empty row if there is none. */
static const struct launcher *find_launcher(void)
{
	const struct launcher *launcher = launchers;

	while (launcher->rank && !(variable(launcher->rank) && variable(launcher->size)))
		launcher++;
	return launcher;
}

/* A batch script inherits Slurm's variables for the whole job, without being one of several. */
bool launch_has_company(const struct launch *launch)
{
	const char *name = find_launcher()->size;
	const char *size = name && strcmp(name, "SLURM_NTASKS") != 0 ? variable(name) : NULL;

	return launch->size || launch->rank != RANK_UNKNOWN || launch->hosts_option ||
	       launch->root_option || (size && strcmp(size, "1") != 0);
}

static bool read_number(const char *name, int least, int most, int *value)
{
	if (!variable(name) || integer_parse(variable(name), least, most, value))
		return true;
	usage_error("%s is '%s', and not a number from %d to %d", name,
		    text_safe(variable(name), SIZE_MAX).s, least, most);
	return false;
}

static bool resolve_hosts(struct launch *launch, const struct launcher *launcher)
{
	const char *text = launch->hosts_option ? launch->hosts_option : variable(launcher->hosts);

	if (!text || hostlist_parse(&launch->hosts, text))
		return true;
	usage_error("%s is not a list of hosts such as node[01-08],extra, or a file of them: %s",
		    launch->hosts_option ? "--hosts" : launcher->hosts, launch->hosts.error.s);
	return false;
}

static int find_own_address(const struct hostlist *hosts)
{
	struct ifaddrs *all;
	int index = -1;

	if (getifaddrs(&all))
		return -1;
	for (const struct ifaddrs *one = all; one && index < 0; one = one->ifa_next) {
		char address[NI_MAXHOST];

		if (one->ifa_addr &&
		    !getnameinfo(one->ifa_addr, sizeof(struct sockaddr_in6), address,
				 sizeof(address), NULL, 0, NI_NUMERICHOST))
			index = hostlist_find(hosts, address);
	}
	freeifaddrs(all);
	return index;
}

/* Slurm may call a node otherwise than it calls itself, and that is the name to report. */
static void take_node_name(struct launch *launch)
{
	const char *name = variable("SLURMD_NODENAME");

	if (name && hostlist_find(&launch->hosts, launch->host) < 0 &&
	    hostlist_find(&launch->hosts, name) >= 0)
		snprintf(launch->host, sizeof(launch->host), "%s", name);
}

static int find_this_host(const struct launch *launch)
{
	int index = hostlist_find(&launch->hosts, launch->host);

	return index < 0 ? find_own_address(&launch->hosts) : index;
}

static bool resolve_place(struct launch *launch, const struct launcher *launcher)
{
	if ((launch->rank == RANK_UNKNOWN &&
	     !read_number(launcher->rank, 0, HOSTS_MAX - 1, &launch->rank)) ||
	    (!launch->size && !read_number(launcher->size, 1, HOSTS_MAX, &launch->size)))
		return false;
	take_node_name(launch);
	if (!launch->size)
		launch->size = launch->hosts.count;
	if (launch->rank == RANK_UNKNOWN)
		launch->rank = find_this_host(launch);

	if (launch->size < 2)
		usage_error(
			"this takes two nodes or more: start it on each with srun, mpirun or "
			"torchrun, or by hand with --hosts, or with --rank, --ranks and --root");
	else if (launch->rank < 0 && launch->hosts.count)
		usage_error("this host, %s, is not in --hosts by that name or by an address; "
			    "give its --rank",
			    launch->host);
	else if (launch->rank < 0)
		usage_error("--rank is missing");
	else if (launch->rank >= launch->size)
		usage_error("there is no rank %d among %d, counted from 0", launch->rank,
			    launch->size);
	else
		return true;
	return false;
}

/* As in 123.0;tcp://10.0.0.1,10.0.1.1:60347. Rank 0 is taken to run where mpirun does. */
static void read_mpirun_uri(struct launch *launch, const char *addresses)
{
	while (launch->root_count < ROOT_ADDRESSES_MAX) {
		struct tcp_address *root = &launch->roots[launch->root_count];
		size_t length = strcspn(addresses, ",:;");

		launch->root_count += tcp_parse(text_safe(addresses, length).s, root);
		if (addresses[length] != ',')
			break;
		addresses += length + 1;
	}
}

static bool resolve_root(struct launch *launch, const struct launcher *launcher)
{
	const char *root = launch->root_option ? launch->root_option : variable(launcher->root);
	const char *uri = root ? strstr(root, ";tcp://") : NULL;

	/* mpirun often runs on a login node, so a list of hosts is the better guide. */
	if ((!root || uri) && launch->hosts.count) {
		root = launch->hosts.names[0];
		uri = NULL;
	}
	for (int i = 0; i < ROOT_ADDRESSES_MAX; i++)
		launch->roots[i].port = launch->port;
	if (uri)
		read_mpirun_uri(launch, uri + strlen(";tcp://"));
	else if (root)
		launch->root_count = tcp_parse(root, &launch->roots[0]);
	launch->port = launch->roots[0].port;

	if (root && !launch->root_count)
		usage_error("'%s' is not a HOST or HOST:PORT; give --root",
			    text_safe(root, SIZE_MAX).s);
	else if (!root && launch->rank != 0)
		usage_error("nothing tells where rank 0 runs; give --root or --hosts");
	else
		return true;
	return false;
}

bool launch_resolve(struct launch *launch)
{
	const struct launcher *launcher =
		launch->rank == RANK_UNKNOWN ? find_launcher() : &(const struct launcher){0};
	const char *job_id = variable(launcher->job_id);

	gethostname(launch->host, sizeof(launch->host) - 1);
	snprintf(launch->job_id, sizeof(launch->job_id), "%s", job_id ? job_id : "");
	return resolve_hosts(launch, launcher) && resolve_place(launch, launcher) &&
	       resolve_root(launch, launcher);
}

void launch_release(struct launch *launch)
{
	hostlist_free(&launch->hosts);
}
