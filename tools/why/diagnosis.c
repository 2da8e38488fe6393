#include "tools/why/diagnosis.h"

#include "tools/why/absentees.h"
#include "tools/why/chains.h"
#include "tools/why/doubts.h"
#include "tools/why/judge.h"
#include "tools/why/lives.h"
#include "tools/why/silent_hosts.h"
#include "tools/why/slowdowns.h"

/* A process that is frozen, or that can never connect, is at fault whoever is seen to wait. */
static bool is_certain(const struct finding *finding)
{
	return finding->confidence == CONFIDENCE_HIGH &&
	       (finding->cause == CAUSE_STOPPED || finding->cause == CAUSE_BAD_HANDLE);
}

static int64_t age_of(const struct finding *finding)
{
	if (finding->collective)
		return finding->collective->age;
	return main_lead(finding) ? main_lead(finding)->stall->wait.age : 0;
}

static int compare_findings(const void *a, const void *b)
{
	const struct finding *x = *(struct finding *const *)a, *y = *(struct finding *const *)b;

	if (x->witness->is_history || y->witness->is_history) {
		int order = ORDER(x->witness->is_history, y->witness->is_history)
				    ?: ORDER(x->witness->attempt, y->witness->attempt);

		if (order)
			return order;
	}
	return ORDER(x->confidence == CONFIDENCE_LOW, y->confidence == CONFIDENCE_LOW)
		       ?: ORDER(is_certain(y), is_certain(x))
		       ?: ORDER(y->behind->len, x->behind->len) ?: ORDER(age_of(y), age_of(x));
}

/* A rank that answers on no rail, on a host whose exporter does not either, went down with it. */
static void weigh_silent_host(const struct evidence *evidence, struct finding *finding)
{
	const struct process *first = finding->culprits->len ? finding->culprits->pdata[0] : NULL;
	const char *silence = first && !first->source ? silence_of(evidence, first->id.host) : NULL;

	if (!silence)
		return;
	add_line(finding->facts, "The exporter on %s gave no evidence either: %s.",
		 TEXT_FIELD(first->id.host).s, silence);
	if (finding->cause == CAUSE_SILENT)
		finding->confidence = CONFIDENCE_MEDIUM;
}

static GPtrArray *find_culprits(const struct leads *leads)
{
	GPtrArray *findings = findings_new();
	const GPtrArray *processes;
	struct finding *finding;

	chains_follow(findings, leads);
	list_for_each (processes, leads->evidence->attempts) {
		lives_blame_frozen(findings, processes);
		lives_blame_bad_handles(findings, processes);
		absentees_find(findings, processes);
		lives_blame_first_end(findings, processes);
	}
	list_for_each (finding, findings)
		weigh_silent_host(leads->evidence, finding);
	g_ptr_array_sort(findings, compare_findings);
	return findings;
}

static enum verdict verdict_of(const struct diagnosis *diagnosis)
{
	if (diagnosis->findings->len)
		return VERDICT_STUCK;
	if (diagnosis->slowdowns->len)
		return VERDICT_SLOW;
	if (diagnosis->doubts->len)
		return VERDICT_INCONCLUSIVE;
	return diagnosis->leads.slow->len || diagnosis->leads.young->len ? VERDICT_SLOW
									 : VERDICT_HEALTHY;
}

void diagnose(const struct evidence *evidence, struct diagnosis *diagnosis)
{
	diagnosis->evidence = evidence;
	leads_find(&diagnosis->leads, evidence);
	leads_judge(&diagnosis->leads);
	diagnosis->findings = find_culprits(&diagnosis->leads);
	/* In a job that hangs, its culprit would also pass for late. */
	diagnosis->slowdowns =
		diagnosis->findings->len ? g_ptr_array_new() : slowdowns_find(evidence);
	diagnosis->doubts = list_doubts(evidence);
	diagnosis->verdict = verdict_of(diagnosis);
	rail_faults_find(&diagnosis->rail_faults, evidence);
}

void diagnosis_release(struct diagnosis *diagnosis)
{
	g_ptr_array_unref(diagnosis->findings);
	g_ptr_array_unref(diagnosis->slowdowns);
	g_ptr_array_unref(diagnosis->doubts);
	leads_release(&diagnosis->leads);
	rail_faults_release(&diagnosis->rail_faults);
}
