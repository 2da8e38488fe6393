#include "tools/check/counters.h"

#include "plugin/nics/words.h"
#include "tools/nic_json.h"

/* NULL if nothing is known. */
static const struct nic_change *change_at(const struct end *end)
{
	int rail = end->member && end->rail ? rail_named(&end->member->profile, end->rail) : -1;
	const struct nic_change *change = rail >= 0 ? &end->member->records[rail].change : NULL;

	return change && (change->known || change->link.state || change->stalled) ? change : NULL;
}

json_t *finding_counters_json(const struct finding *finding)
{
	const struct end *ends[] = {&finding->here, &finding->there};
	const struct nic_change *changes[] = {change_at(ends[0]), change_at(ends[1])};

	if (!changes[0] || finding->severity == SEVERITY_HARMLESS)
		return NULL;

	struct nic_verdict verdict = nic_judge(changes[0], changes[1]);
	struct text names[2];
	struct named_change named[2];
	struct line summary = {0};
	json_t *array = json_array();

	for (unsigned i = 0; i < 2 && changes[i]; i++) {
		names[i] = text_format("%s of %s", ends[i]->rail, ends[i]->member->host);
		named[i] = (struct named_change){names[i].s, changes[i]};
		line_add(&summary, "%s: ", names[i].s);
		line_add_nic_change(&summary, changes[i]);
		line_add(&summary, ". ");
		json_array_append_new(array,
				      json_pack("{ss ss sb so}", "host", ends[i]->member->host,
						"rail", ends[i]->rail, "shows_it",
						i ? verdict.at_far : verdict.at_near, "change",
						nic_change_json(changes[i])));
	}
	line_add_nic_suggestion(&summary, &named[0], changes[1] ? &named[1] : NULL);
	return json_pack("{ss ss so}", "suggests", nic_cause_name(verdict.cause), "summary",
			 summary.s, "ends", array);
}
