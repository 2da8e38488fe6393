/* What each cause means, and what to do about it. */
#include <string.h>

#include "tools/trace/words.h"
#include "tools/why/explain.h"

enum { ADVICE_MAX = 3 };

/*
 * {who} and {other} are the two sides, {host} and {pid} are those of the first culprit, and of
 * {one|many} the word that fits the number of culprits is taken.
 */
struct wording {
	const char *headline;
	const char *advice[ADVICE_MAX];
};

/* clang-format off */

#define SEE_STACKS \
	"See what it is doing instead: on {host}, run 'py-spy dump --pid {pid}' or " \
	"'gdb -p {pid} -batch -ex \"thread apply all bt\"'."
#define USUAL_CAUSES \
	"The usual causes are a rank that skipped a collective or called another one, a data " \
	"loader or checkpoint that hangs, and a GPU kernel that never ends (see 'nvidia-smi', " \
	"and Xid lines in 'dmesg')."
#define WHEN_NCCL_CONNECTS \
	"NCCL connects when a communicator is made or first used; check that this rank has got " \
	"that far."
#define COLLECT \
	"Get the evidence of {host}: 'railscope why --job ID --hosts LIST' asks the exporters of " \
	"all the job's hosts."

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): long sentences */
static const struct wording wordings[CAUSE_COUNT] = {
	[CAUSE_STOPPED] = {"{who} {is|are} stopped or frozen", {
		"On {host}, run 'ps -o stat,wchan,cmd -p {pid}'. State T is a signal or a "
		"debugger, and 'kill -CONT {pid}' resumes it; state D is a hang in the "
		"kernel, so read 'dmesg'.",
		"Otherwise look for a paused container, a suspended job or heavy swapping. "
		"The job goes on by itself if the process resumes within "
		"RAILSCOPE_PEER_TIMEOUT."}},
	[CAUSE_GONE] = {"{who} {is|are} gone: killed, crashed or exited", {
		"Read the end of its output, and on {host} look for the OOM killer in 'dmesg "
		"-T'.",
		"The job cannot go on without it: restart the job."}},
	[CAUSE_VERSION_MISMATCH] = {"the Railscope of {who} cannot talk to that of {other}", {
		"Compare 'railscope --version' on both sides, and which library each loads: "
		"'grep railscope /proc/{pid}/maps' on {host}.",
		"Install one version on every host and in every image, and restart the job."}},
	[CAUSE_LINK_LAYER_MISMATCH] = {
		"the ports of {who} and {other} differ in link layer: InfiniBand against RoCE", {
		"Compare link_layer in 'ibv_devinfo' on both sides, on {host} first.",
		"Name ports of one kind on every host in NCCL_IB_HCA or RAILSCOPE_RAILS, and "
		"restart the job."}},
	[CAUSE_PARTITION_MISMATCH] = {"the ports of {who} and {other} are in different partitions", {
		"NCCL_IB_PKEY is an index into each port's own table. Compare that entry of "
		"/sys/class/infiniband/*/ports/*/pkeys on both sides, on {host} first.",
		"Set it to the index of one P_Key on every host, and restart the job. If the "
		"ports share none, the subnet manager must put them in one partition."}},
	[CAUSE_GID_FAMILY_MISMATCH] = {
		"the GIDs of {who} and {other} differ in family: IPv4 against IPv6", {
		"Compare the GIDs in 'ibv_devinfo -v' on both sides, on {host} first. A port has "
		"an IPv4 GID only while its interface has an IPv4 address.",
		"Give every port an address of the family in NCCL_IB_ADDR_FAMILY. Unset or correct "
		"NCCL_IB_GID_INDEX, since one index can mean another GID on each host."}},
	[CAUSE_ROCE_VERSION_MISMATCH] = {
		"the ports of {who} and {other} differ in RoCE version: v1 against v2", {
		"Compare the GIDs' types in 'ibv_devinfo -v' on both sides, on {host} first.",
		"Set one NCCL_IB_ROCE_VERSION_NUM on every host. Unset or correct "
		"NCCL_IB_GID_INDEX, since one index can mean another GID on each host."}},
	[CAUSE_IP_FAMILY_MISMATCH] = {
		"the rails of {who} and {other} differ in address family: IPv4 against IPv6", {
		"Compare NCCL_SOCKET_FAMILY and the addresses in 'railscope info' on both sides, on "
		"{host} first.",
		"Set one family on every host, and restart the job."}},
	[CAUSE_PROVIDER_MISMATCH] = {"{who} and {other} use different providers", {
		"Compare 'railscope info' on both sides, on {host} first. A host that lacks a driver or "
		"a device file, or has other settings, chooses another provider.",
		"Set one RAILSCOPE_PROVIDER on every host, so that such a host fails at once."}},
	[CAUSE_BAD_HANDLE] = {"{who} cannot connect: the peer runs another transport or release", {
		"Find the rank whose NCCL log does not say 'Using network Railscope', or that has "
		"another 'railscope --version'.",
		"Set NCCL_NET_PLUGIN=railscope and NCCL_NET=Railscope on every rank, and restart "
		"the job."}},
	[CAUSE_COLLECTIVE_OPERATION] = {"{who} entered another collective than the others", {
		"The ranks took different branches of the program, or one skipped a call. Compare "
		"their stacks: 'py-spy dump --pid {pid}' on {host}."}},
	[CAUSE_COLLECTIVE_SIZE] = {"{who} gave a collective another size than the others", {
		"The ranks disagree on a count or a data type. Look for a shape that depends on "
		"the data, such as that of a last batch."}},
	[CAUSE_NOT_STARTED] = {"the GPU of {who} has not started a collective", {
		"An earlier kernel on that GPU does not end. On {host}, read 'nvidia-smi' and look "
		"for Xid lines in 'dmesg'."}},
	[CAUSE_NOT_ENTERED] = {"{who} {has|have} not entered a collective", {
		SEE_STACKS, USUAL_CAUSES}},
	[CAUSE_UNFINISHED] = {"a collective does not finish", {
		"If ranks are missing from the evidence, ask their hosts too.",
		"Otherwise a GPU hangs, or the transport does. RAILSCOPE_COLLECTIVES=kernels names "
		"a GPU that has not started it, and Railscope's network plugin names a rail."}},
	[CAUSE_MTU_BLACK_HOLE] = {
		"large packets are lost between {who} and {other}: an MTU black hole", {
		"Compare the rails' MTU in 'ip link' on both sides, and on the switch ports "
		"between them. 'ping -M do -s SIZE PEER' finds the largest packet that "
		"passes.",
		"Raise the MTU along the way, or lower it on the rails."}},
	[CAUSE_WRONG_INTERFACE] = {"traffic between {who} and {other} uses the wrong interfaces", {
		"Give each rail a subnet of its own, or a routing rule by source address; 'ip "
		"route get PEER from RAIL' shows the way taken.",
		"RAILSCOPE_MATCH_INTERFACE=on uses such paths when no other works."}},
	[CAUSE_WRONG_SERVICE] = {"probes between {who} and {other} reach something else", {
		"Look for an address that two hosts share, such as a container bridge's, and "
		"for a process that was restarted.",
		"Name the interfaces that join the hosts in RAILSCOPE_RAILS; 'railscope "
		"check' finds them."}},
	[CAUSE_DATA_STALLED] = {"probes pass between {who} and {other}, but data does not", {
		"Look for a filter that opens only some ports, for a changed MTU, and for "
		"drops or pause frames in 'ethtool -S RAIL' on both sides.",
		"'railscope top' shows each rail's traffic, and 'railscope check' measures "
		"it."}},
	[CAUSE_UNREACHABLE] = {"no rail gets through between {who} and {other}", {
		"Look for a firewall or security group on both sides ('nft list ruleset'). A "
		"filter in one direction is enough, and rails listen on ephemeral ports.",
		"Over TCP, 'ss -tn state syn-recv' on both sides tells the direction: a host that "
		"lists the other there hears it, and its answers are lost.",
		"Check links and routes with 'ip -br link' and 'ip route', on {host} first. "
		"'railscope check' tests every rail."}},
	[CAUSE_SILENT] = {"{who} {answers|answer} on no rail: stopped, dead or cut off", {
		"See whether {host} is up, and whether the process is running there."}},
	[CAUSE_SIZE_MISMATCH] = {"{who} sent more than the receiver had room for", {
		"The ranks disagree on a count or a data type. NCCL's log at the receiver has "
		"both sizes; NCCL_DEBUG=INFO with NCCL_DEBUG_SUBSYS=COLL shows each rank's "
		"calls."}},
	[CAUSE_RESOURCES] = {"{who} ran out of memory, or into a limit", {
		"Its NCCL log says of what. On {host}, check locked memory and open files in "
		"/proc/{pid}/limits."}},
	[CAUSE_CLOSED] = {"{who} closed {its|their} end while others still needed it", {
		"Read its output for an exception, an abort or an early finish.",
		"If it refused a connection, it may instead be at its limit of connections; its "
		"NCCL log then says so."}},
	[CAUSE_NOT_POLLING] = {"NCCL in {who} has stopped calling the plugin", {
		"Its proxy thread is blocked or has ended. Look for an earlier NCCL or CUDA "
		"error in its log.",
		SEE_STACKS}},
	[CAUSE_NOT_ACCEPTING] = {"{who} {has|have} not accepted a connection", {
		SEE_STACKS, WHEN_NCCL_CONNECTS}},
	[CAUSE_NOT_CONNECTING] = {"{who} {has|have} not connected to a rank that is listening", {
		SEE_STACKS, WHEN_NCCL_CONNECTS}},
	[CAUSE_NOT_RECEIVING] = {"{who} {has|have} not posted a receive", {
		SEE_STACKS, USUAL_CAUSES}},
	[CAUSE_NOT_SENDING] = {"{who} {has|have} not posted a send", {
		SEE_STACKS, USUAL_CAUSES}},
	[CAUSE_DEADLOCK] = {"{who} {waits for itself|wait for each other in a circle}", {
		"The ranks disagree on the order of their calls. Compare their stacks "
		"('py-spy dump --pid {pid}' on {host}), or their calls with NCCL_DEBUG=INFO "
		"and NCCL_DEBUG_SUBSYS=COLL."}},
	[CAUSE_UNKNOWN] = {"the waits end at {who}, for a reason that cannot be told", {
		"Read its NCCL log. If the job runs a later Railscope than this command, use "
		"that version's."}},
};

static const struct wording nameless = {"nobody can be named as the one who is waited for", {
	"Find the rank that has not got as far as connecting: one without a state file has not "
	"started, or has not loaded the plugin.",
	"Give 'railscope why' the evidence of all the job's hosts, with --job and --hosts."}};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

/* clang-format on */

static struct text fill_in(const char *key, const struct finding *finding)
{
	const struct process *first =
		finding->culprits->len ? finding->culprits->pdata[0] : finding->witness;
	const char *bar = strchr(key, '|');

	if (bar && finding->culprits->len == 1)
		return text_format("%.*s", (int)(bar - key), key);
	if (bar)
		return text_format("%s", bar + 1);
	if (!strcmp(key, "who"))
		return group_full_name(finding->culprits);
	if (!strcmp(key, "other"))
		return group_full_name(finding->others);
	if (!strcmp(key, "host"))
		return TEXT_FIELD(first->id.host);
	return first->id.pid ? text_format("%u", first->id.pid) : text_format("PID");
}

static struct text expand(const char *template, const struct finding *finding)
{
	char **parts = g_strsplit_set(template, "{}", -1);
	struct text text = {""};

	for (unsigned i = 0; parts[i]; i++)
		text = text_format("%s%s", text.s, i % 2 ? fill_in(parts[i], finding).s : parts[i]);
	g_strfreev(parts);
	return text;
}

static const struct wording *wording_of(const struct finding *finding)
{
	return finding->culprits->len || finding->summary ? &wordings[finding->cause] : &nameless;
}

static bool lacks_culprits_evidence(const struct finding *finding)
{
	return finding->confidence == CONFIDENCE_LOW && finding->culprits->len &&
	       !((struct process *)finding->culprits->pdata[0])->source;
}

struct text headline(const struct finding *finding)
{
	if (finding->summary)
		return text_format("%s", finding->summary);
	if (lacks_culprits_evidence(finding) && cause_is_idleness(finding->cause))
		return expand("the waits lead to {who}, which may be waiting in turn", finding);
	return expand(wording_of(finding)->headline, finding);
}

GPtrArray *list_advice(const struct finding *finding)
{
	const struct wording *wording = wording_of(finding);
	GPtrArray *lines = new_lines();

	if (lacks_culprits_evidence(finding))
		add_line(lines, "%s", expand(COLLECT, finding).s);
	for (unsigned i = 0; i < ADVICE_MAX && wording->advice[i]; i++)
		add_line(lines, "%s", expand(wording->advice[i], finding).s);
	return lines;
}
