#include "tools/run/testbed.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/options.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"
#include "tools/run/rank.h"

struct text testbed_rail_name(unsigned rail)
{
	return text_format("rail%u", rail);
}

static void exec_words(char *line)
{
	enum { WORDS = 40 };
	const char *path = getenv("PATH");
	char *words[WORDS + 1] = {0};
	char *longer_path;

	for (int i = 0; i < WORDS && line; i++)
		words[i] = strsep(&line, " ");
	/* These programs live where only root's PATH looks. */
	if (asprintf(&longer_path, "%s:/usr/sbin:/sbin", path ? path : "/usr/bin:/bin") > 0)
		setenv("PATH", longer_path, 1);
	execvp(words[0], words);
	warn("cannot run %s (from the package %s)", words[0],
	     strcmp(words[0], "nft") ? "iproute2" : "nftables");
}

/* Runs a command line, whose words are separated by single spaces, on one host. */
static bool run(const struct testbed *testbed, int host, struct text line)
{
	int status = -1;
	pid_t pid = fork();

	if (pid == 0) {
		if (setns(testbed->hosts[host], CLONE_NEWNET) == 0)
			exec_words(line.s);
		_exit(EXIT_CANNOT_RUN);
	}
	while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
		;
	if (status != 0 && !interrupted())
		warnx("'%s' failed", line.s);
	return status == 0;
}

static bool write_file(const char *path, struct text content)
{
	int file = open(path, O_WRONLY | O_CLOEXEC);

	if (file < 0)
		return false;

	bool written = write(file, content.s, strlen(content.s)) > 0;

	close(file);
	return written;
}

/* As root of a user namespace, the programs that we run keep the right to configure networks. */
static bool become_root(void)
{
	uid_t user = geteuid();
	gid_t group = getegid();

	return unshare(CLONE_NEWUSER) == 0 &&
	       write_file("/proc/self/setgroups", text_format("deny")) &&
	       write_file("/proc/self/uid_map", text_format("0 %u 1", user)) &&
	       write_file("/proc/self/gid_map", text_format("0 %u 1", group));
}

static int hold_namespace(void *context)
{
	int error = unshare(CLONE_NEWNET) ? errno : 0;

	if (channel_send(*(int *)context, &error, sizeof(error)))
		pause();
	return EXIT_FINE;
}

/* A child makes it, because only the host's root could come back from it. Sets errno. */
static int make_namespace(void)
{
	struct child holder;
	int error = ECHILD;
	int namespace = -1;
	int ends[2];

	if (!channel_pair(ends))
		return -1;

	bool started = child_start(&holder, "namespace", hold_namespace, &ends[1]);

	close(ends[1]);
	if (started && channel_receive(ends[0], &error, sizeof(error)) && !error) {
		/* `ip` inherits it, and finds the other host by it. */
		namespace = open(text_format("/proc/%d/ns/net", holder.pid).s, O_RDONLY);
		error = errno;
	}
	child_stop(&holder, SIGKILL);
	close(ends[0]);
	errno = error;
	return namespace;
}

static bool make_hosts(struct testbed *testbed)
{
	testbed->hosts[0] = make_namespace();
	if (testbed->hosts[0] < 0 && errno == EPERM && become_root())
		testbed->hosts[0] = make_namespace();
	testbed->hosts[1] = testbed->hosts[0] < 0 ? -1 : make_namespace();
	if (testbed->hosts[1] >= 0)
		return true;
	warn("cannot make network namespaces, which takes root, a container with CAP_SYS_ADMIN and "
	     "CAP_NET_ADMIN, or unprivileged user namespaces");
	return false;
}

static bool add_rail(const struct testbed *testbed, unsigned rail)
{
	struct text name = testbed_rail_name(rail);
	/* With equal indexes at its ends, a veth would get its carrier up to a second late. */
	bool ok = run(testbed, 0,
		      text_format("ip link add name %s index %u type veth "
				  "peer name %s index %u netns /proc/self/fd/%d",
				  name.s, 100 + rail, name.s, 200 + rail, testbed->hosts[1]));

	for (int host = 0; ok && host < TESTBED_HOSTS; host++)
		ok = run(testbed, host,
			 text_format("ip address add 10.77.%u.%d/24 dev %s", rail, host + 1,
				     name.s)) &&
		     run(testbed, host,
			 text_format("ip link set %s mtu %d addrgenmode none", name.s,
				     TESTBED_MTU)) &&
		     run(testbed, host, text_format("ip link set %s up", name.s));
	return ok;
}

bool testbed_create(struct testbed *testbed, const struct speeds *speeds)
{

	bool ok = make_hosts(testbed);

	for (unsigned rail = 0; ok && rail < speeds->count; rail++)
		ok = add_rail(testbed, rail);
	for (int host = 0; ok && host < TESTBED_HOSTS; host++)
		ok = run(testbed, host, text_format("ip link set lo up"));
	if (ok && testbed_shape(testbed, speeds))
		return true;
	testbed_destroy(testbed);
	return false;
}

bool testbed_shape(const struct testbed *testbed, const struct speeds *speeds)
{
	/* A burst of 4 ms rides out late timers, and holds at least one segmentation offload. */
	enum { BYTES_PER_MBIT_IN_4_MS = 500, BURST_LEAST = 128 * 1024 };

	for (unsigned i = 0; i < TESTBED_HOSTS * speeds->count; i++) {
		unsigned rail = i % speeds->count;
		int burst = speeds->mbps[rail] * BYTES_PER_MBIT_IN_4_MS;

		if (!run(testbed, (int)(i / speeds->count),
			 text_format(
				 "tc qdisc replace dev %s root tbf rate %dmbit burst %d latency "
				 "50ms",
				 testbed_rail_name(rail).s, speeds->mbps[rail],
				 burst < BURST_LEAST ? BURST_LEAST : burst)))
			return false;
	}
	return true;
}

/* Dropping on arrival is silent. A drop on the way out would be reported to the sender's TCP. */
static bool run_on_receivers(const struct testbed *testbed, enum rail_fault fault, struct text line)
{
	return run(testbed, 1, line) && (fault == FAULT_ONE_WAY || run(testbed, 0, line));
}

bool testbed_cut(const struct testbed *testbed, unsigned rail, enum rail_fault fault)
{
	struct text name = testbed_rail_name(rail);

	if (fault == FAULT_LINK_DOWN)
		return run(testbed, 0, text_format("ip link set %s down", name.s));
	return run_on_receivers(
		testbed, fault,
		text_format("nft add table netdev %s ; add chain netdev %s cut "
			    "{ type filter hook ingress device %s priority 0 ; policy drop ; }",
			    name.s, name.s, name.s));
}

bool testbed_heal(const struct testbed *testbed, unsigned rail, enum rail_fault fault)
{
	struct text name = testbed_rail_name(rail);

	if (fault == FAULT_LINK_DOWN)
		return run(testbed, 0, text_format("ip link set %s up", name.s));
	return run_on_receivers(testbed, fault, text_format("nft delete table netdev %s", name.s));
}

void testbed_destroy(struct testbed *testbed)
{
	for (int host = 0; host < TESTBED_HOSTS; host++) {
		if (testbed->hosts[host] >= 0)
			close(testbed->hosts[host]);
		testbed->hosts[host] = -1;
	}
}

bool testbed_enter(const struct testbed *testbed, int host)
{
	struct text name = text_format("host-%c", 'a' + host);

	if (setns(testbed->hosts[host], CLONE_NEWNET) || unshare(CLONE_NEWUTS | CLONE_NEWNS) ||
	    sethostname(name.s, strlen(name.s))) {
		warn("cannot enter the namespaces of %s", name.s);
		return false;
	}
	/* /sys shows the interfaces of whoever mounted it. Without it only link speeds are missing.
	 */
	if (mount("none", "/", NULL, MS_REC | MS_SLAVE, NULL) == 0)
		mount("sysfs", "/sys", "sysfs", 0, NULL);
	forget_rail_settings();
	return true;
}
