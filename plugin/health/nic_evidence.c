#include "plugin/health/health.h"
#include "plugin/health/nic_notes.h"
#include "plugin/nics/watcher.h"
#include "plugin/nics/words.h"

/* Longer than the watcher takes to call a NIC stalled. It runs out only for want of a thread. */
#define READING_PATIENCE (8 * NS_PER_S)
/* A NIC that dies takes a path to each peer with it, and their reports would all say the same. */
#define WARNINGS_RENEWED (60 * NS_PER_S)
enum { WARNINGS_MOST = 4 };

void evidence_read_nic(struct rail *rail)
{
	if (!rail->evidence.awaited)
		rail->evidence.give_up_at = rail->worker->now + READING_PATIENCE;
	rail->evidence.awaited = nic_watch_refresh(rail->evidence.watch);
	rail->worker->evidence_due = true;
}

bool evidence_is_fresh(struct rail *rail)
{
	if (!rail->evidence.awaited)
		return true;

	struct nic_status status = nic_watch_status(rail->evidence.watch);

	if (status.readings < rail->evidence.awaited && !status.recent.stalled &&
	    rail->worker->now < rail->evidence.give_up_at)
		return false;
	rail->evidence.awaited = 0;
	nic_notes_write(NULL, rail->spec->label, NIC_NOTE_FAILOVER, &status.recent);
	return true;
}

struct nic_change evidence_of(const struct rail *rail)
{
	return nic_watch_status(rail->evidence.watch).recent;
}

void evidence_want_report(struct path *path)
{
	if (path->rail->evidence.watch == NIC_UNWATCHED || !peer_has_conns(path->peer))
		return;
	evidence_read_nic(path->rail);
	if (path->evidence.step != EVIDENCE_NONE)
		return;
	path->evidence.step = EVIDENCE_READING;
	path->evidence.since = path->peer->worker->now;
}

static bool may_warn(struct rail *rail)
{
	if (rail->worker->now >= rail->evidence.warnings_renewed_at) {
		rail->evidence.warnings_renewed_at = rail->worker->now + WARNINGS_RENEWED;
		rail->evidence.warnings = 0;
	}
	return rail->evidence.warnings++ < WARNINGS_MOST;
}

void evidence_report(struct path *path, const struct nic_change *told)
{
	const struct identity *who = &path->peer->identity;
	struct nic_change own = evidence_of(path->rail);
	struct path_note ends = path_describe(path);
	struct line near = {0}, far = {0}, text = {0};

	path->evidence.step = EVIDENCE_NONE;
	if (told)
		nic_notes_write(who->host, ends.peer_rail, NIC_NOTE_TOLD, told);
	line_add(&near, "%s here", ends.rail);
	line_add(&far, "%s of %s", ends.peer_rail, who->host);
	line_add(&text, "NIC counters after the failover. %s: ", near.s);
	line_add_nic_change(&text, &own);
	line_add(&text, ". %s: %s", far.s, told ? "" : "no answer");
	if (told)
		line_add_nic_change(&text, told);
	line_add(&text, ". ");
	line_add_nic_suggestion(&text, &(struct named_change){near.s, &own},
				told ? &(struct named_change){far.s, told} : NULL);
	log_at(peer_has_conns(path->peer) && may_warn(path->rail) ? NCCL_LOG_WARN : NCCL_LOG_INFO,
	       __FILE__, __LINE__, "%s", text.s);
}
