/* What slows a job, in sentences and as JSON. */
#include "tools/why/explain.h"

struct text slowdown_text(const struct slowdown *slowdown)
{
	return text_format("%s, which costs %.0f%% of the job's time", slowdown->summary.s,
			   100 * slowdown->share);
}

GPtrArray *list_slowdown_facts(const struct slowdown *slowdown)
{
	GPtrArray *lines = new_lines();
	const char *fact;

	list_for_each (fact, slowdown->facts)
		add_line(lines, "%s", fact);
	return lines;
}

static void advise_on_rank(const struct process *first, GPtrArray *lines)
{
	add_line(lines,
		 "Its GPU: on %s, look for a lowered clock in 'nvidia-smi -q -d "
		 "CLOCK,PERFORMANCE', and for Xid lines in 'dmesg'.",
		 TEXT_FIELD(first->id.host).s);
	add_line(lines,
		 "Its data: 'py-spy top --pid %u' shows a slow loader. It may also have more work "
		 "than the others.",
		 first->id.pid);
}

GPtrArray *list_slowdown_advice(const struct slowdown *slowdown)
{
	GPtrArray *lines = new_lines();

	if (slowdown->cause == SLOWED_BY_RANK)
		advise_on_rank(slowdown->culprits->pdata[0], lines);
	else if (slowdown->cause == SLOWED_BY_RAIL)
		add_line(lines,
			 "On %s, compare the link's rate and width in 'ibstat' or 'ethtool' with "
			 "its neighbours', and its PCIe link in 'lspci -vv'. Then check the cable "
			 "and the switch port.",
			 slowdown->nic.host);
	else
		add_line(lines, "Look for another job or storage traffic on the same switches, for "
				"a failed link between switches, and for pause frames and "
				"congestion marks on the switch ports.");
	return lines;
}

json_t *nic_name_json(struct nic_name nic)
{
	return nic.host ? json_pack("{s:s, s:s}", "host", nic.host, "rail", nic.rail) : json_null();
}
