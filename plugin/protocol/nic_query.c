#include "plugin/protocol/nic_query.h"

#include "plugin/health/health.h"
#include "plugin/protocol/channel.h"

/* From the failover: for a path on which to ask, and for the answer, which takes two readings. */
#define PATH_PATIENCE	(3 * NS_PER_S)
#define ANSWER_PATIENCE (20 * NS_PER_S)

/* A message that cannot leave would count against the deadlines of idle connections. */
static bool can_talk(const struct peer *peer)
{
	return peer_has_conns(peer) && !peer->fate && !peer->pathless_since;
}

static void answer(struct peer *peer, const struct rail *rail)
{
	peer->nic_queries &= ~(1U << rail->index);
	if (!can_talk(peer))
		return;

	struct control_nic_change *message =
		channel_add(peer, CONTROL_NIC_CHANGE, 0, sizeof(*message));

	message->control.detail = rail->index;
	message->change = evidence_of(rail);
}

static void advance(struct path *path)
{
	struct peer *peer = path->peer;
	int64_t waited = peer->worker->now - path->evidence.since;

	if (path->evidence.step == EVIDENCE_ASKED) {
		if (peer->fate || waited > ANSWER_PATIENCE)
			evidence_report(path, NULL);
	} else if (can_talk(peer)) {
		channel_tell(peer, CONTROL_NIC_QUERY, 0, path->remote);
		path->evidence.step = EVIDENCE_ASKED;
	} else if (waited > PATH_PATIENCE) {
		evidence_report(path, NULL);
	}
}

/* `fresh` has a bit for each rail whose reading has come. Returns whether anything is left. */
static bool tend_peer(struct peer *peer, uint32_t fresh)
{
	bool left = false;

	for_each_rail (rail, peer->worker) {
		if ((peer->nic_queries & fresh) >> rail->index & 1)
			answer(peer, rail);
	}
	for_each_path (path, peer) {
		if (path->evidence.step != EVIDENCE_NONE && fresh >> path->rail->index & 1)
			advance(path);
		left |= path->evidence.step != EVIDENCE_NONE;
	}
	return left;
}

void nic_queries_tend(struct worker *worker)
{
	uint32_t fresh = 0;

	for_each_rail (rail, worker)
		fresh |= (uint32_t)evidence_is_fresh(rail) << rail->index;
	worker->evidence_due = fresh != (1U << worker->rail_count) - 1;
	list_for_each (peer, &worker->peers, struct peer, link)
		worker->evidence_due |= tend_peer(peer, fresh);
}

bool nic_query_take(struct peer *peer, const struct control *control)
{
	if (control->detail >= peer->worker->rail_count)
		return false;
	peer->nic_queries |= 1U << control->detail;
	evidence_read_nic(&peer->worker->rails[control->detail]);
	return true;
}

/* One answer serves all the paths to that rail, so a later one may find nobody waiting. */
bool nic_query_take_answer(struct peer *peer, const struct control *control)
{
	struct nic_change change = ((const struct control_nic_change *)control)->change;

	if (control->detail >= peer->rail_count)
		return false;
	nic_change_tame(&change);
	for_each_rail (rail, peer->worker) {
		struct path *path = peer_path(peer, rail->index, control->detail);

		if (path->evidence.step == EVIDENCE_ASKED)
			evidence_report(path, &change);
	}
	return true;
}
