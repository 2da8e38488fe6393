#include "tools/why/finding.h"

static void free_finding(void *data)
{
	struct finding *finding = data;

	g_ptr_array_unref(finding->culprits);
	g_ptr_array_unref(finding->others);
	g_ptr_array_unref(finding->leads);
	g_ptr_array_unref(finding->behind);
	g_ptr_array_unref(finding->chain);
	g_ptr_array_unref(finding->facts);
	g_free(finding->summary);
	g_free(finding->collective);
	g_free(finding);
}

GPtrArray *findings_new(void)
{
	return g_ptr_array_new_with_free_func(free_finding);
}

struct finding *findings_add(GPtrArray *findings, enum cause cause, enum confidence confidence,
			     const struct process *witness)
{
	struct finding *finding = g_new(struct finding, 1);

	*finding = (struct finding){
		.cause = cause,
		.confidence = confidence,
		.witness = witness,
		.culprits = g_ptr_array_new(),
		.others = g_ptr_array_new(),
		.leads = g_ptr_array_new(),
		.behind = g_ptr_array_new(),
		.chain = g_ptr_array_new(),
		.facts = new_lines(),
	};
	g_ptr_array_add(findings, finding);
	return finding;
}

struct finding *finding_against(const GPtrArray *findings, const struct process *process)
{
	struct finding *finding;

	list_for_each (finding, findings)
		if (!cause_lies_between(finding->cause) && finding->cause != CAUSE_DEADLOCK &&
		    g_ptr_array_find(finding->culprits, process, NULL))
			return finding;
	return NULL;
}

void sort_processes(GPtrArray *processes)
{
	unsigned kept = 0;

	g_ptr_array_sort(processes, compare_processes);
	for (unsigned i = 0; i < processes->len; i++)
		if (!kept || processes->pdata[kept - 1] != processes->pdata[i])
			processes->pdata[kept++] = processes->pdata[i];
	g_ptr_array_set_size(processes, (int)kept);
}

void add_processes(GPtrArray *to, const GPtrArray *more)
{
	g_ptr_array_extend(to, (GPtrArray *)more, NULL, NULL);
	sort_processes(to);
}

void add_once(GPtrArray *processes, struct process *process)
{
	if (process && !g_ptr_array_find(processes, process, NULL))
		g_ptr_array_add(processes, process);
}
