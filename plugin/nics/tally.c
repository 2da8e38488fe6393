#include "plugin/nics/tally.h"

#include <string.h>

#include "plugin/util/numbers.h"

#define CHECKPOINT_INTERVAL (60 * NS_PER_S)

static uint64_t maximum_of(const struct nic_source *source)
{
	return UINT64_MAX >> (64 - source->bits);
}

/* Only a fall from the top quarter of the range into the bottom one can be a wrap. */
static bool may_have_wrapped(const struct nic_source *source, uint64_t before, uint64_t after)
{
	uint64_t most = maximum_of(source);

	return source->home != HOME_PORT && before <= most && before > most / 4 * 3 &&
	       after < most / 4;
}

/* A bit for each home whose counters were cleared, which happens to all of them at once. */
static unsigned homes_cleared(const struct source_values *before, const struct source_values *after)
{
	unsigned homes = 0;

	for (unsigned i = 0; i < nic_source_count; i++) {
		if ((before->found & after->found) >> i & 1 &&
		    after->values[i] < before->values[i] &&
		    !may_have_wrapped(&nic_sources[i], before->values[i], after->values[i]))
			homes |= 1U << nic_sources[i].home;
	}
	return homes;
}

static uint64_t growth(const struct nic_source *source, uint64_t before, uint64_t after,
		       bool cleared)
{
	if (after >= before)
		return after - before;
	return cleared ? after : (after - before) & maximum_of(source);
}

static void add_sources(struct nic_tally *tally, const struct source_values *read)
{
	struct nic_totals *totals = &tally->totals;
	unsigned cleared = homes_cleared(&tally->last, read);

	totals->resets += cleared != 0;
	totals->saturated = 0;
	for (unsigned i = 0; i < nic_source_count; i++) {
		const struct nic_source *source = &nic_sources[i];

		if (read->found >> i & 1) {
			/* What a source had counted before it first appears is no news. */
			if (tally->last.found >> i & 1 || !totals->read_at)
				totals->counts[source->counter] +=
					growth(source, tally->last.values[i], read->values[i],
					       cleared >> source->home & 1);
			source_set(&tally->last, i, read->values[i]);
			totals->known |= 1U << source->counter;
		}
		if (source->home == HOME_PORT && tally->last.values[i] == maximum_of(source))
			totals->saturated |= 1U << source->counter;
	}
}

static void keep_checkpoint(struct nic_tally *tally)
{
	struct nic_totals *kept = tally->checkpoints;
	unsigned count = tally->checkpoint_count;

	if (count && tally->totals.read_at - kept[count - 1].read_at < CHECKPOINT_INTERVAL)
		return;
	if (count == NIC_CHECKPOINTS)
		memmove(kept, kept + 1, --count * sizeof(*kept));
	kept[count] = tally->totals;
	tally->checkpoint_count = count + 1;
}

void nic_tally_add(struct nic_tally *tally, const struct nic_reading *reading, int64_t now)
{
	struct nic_totals *totals = &tally->totals;
	uint8_t kind = reading->link.kind ?: totals->link.kind;

	/* The link that flaps most is the one whose counter has stopped, so count what is seen. */
	if (totals->saturated >> NIC_LINK_DOWNS & 1 && totals->link.state == NIC_UP &&
	    (reading->link.state == NIC_DOWN || reading->link.state == NIC_INITIALIZING))
		totals->counts[NIC_LINK_DOWNS]++;
	add_sources(tally, &reading->sources);
	totals->link = reading->link;
	totals->link.kind = kind;
	/*
	 * One that was never there has not vanished: a container may hide it,
	 * or its kind is not read.
	 */
	if (reading->link.state == NIC_ABSENT && !kind)
		totals->link.state = NIC_STATE_UNKNOWN;
	totals->read_at = now;
	keep_checkpoint(tally);
}

struct nic_change nic_change_between(const struct nic_totals *before,
				     const struct nic_totals *after)
{
	struct nic_change change = {.link = after->link};

	if (!before->read_at)
		return change;
	change.span = after->read_at - before->read_at;
	change.earlier_mbps = before->link.mbps;
	change.known = after->known;
	change.saturated = after->saturated;
	change.was_reset = after->resets != before->resets;
	for (unsigned i = 0; i < NIC_COUNTER_COUNT; i++)
		change.counts[i] = after->counts[i] - before->counts[i];
	return change;
}

struct nic_change nic_tally_recent(const struct nic_tally *tally)
{
	struct nic_change change = nic_change_between(&tally->checkpoints[0], &tally->totals);

	for (unsigned i = 0; i < tally->checkpoint_count; i++)
		change.earlier_mbps = MAX(change.earlier_mbps, tally->checkpoints[i].link.mbps);
	return change;
}
