/*
 * Probes each peer's paths, and decides which of them carry traffic. What the protocol must do
 * about it is left as marks: peer_note_change(), and a path's `revoke_due`. The files, from the top
 * down:
 */
#pragma once

#include "plugin/core/conn.h"

/* keepalive.c goes round the peers, each as often as its state calls for. */

/* Ends and begins probes, has paths judged, and lets peers that nobody needs fall asleep. */
void keepalive_run(struct worker *worker);
/* Posts the probes, replies and rejects that are waiting. */
void keepalive_transmit(struct worker *worker);

/* reply.c answers probes, along the path by which they came. */

/* Returns the prober, or NULL for a probe that is malformed or not meant for this worker. */
struct peer *reply_take_probe(struct rail *rail, const struct probe *probe, size_t size);
/* Posts the reply that is owed on this path. Returns when to try again, or NEVER. */
int64_t reply_post(struct path *path);
void rejects_post(struct worker *worker);

/* probe.c makes one attempt at a time on each path. */

void probe_begin(struct path *path);
/* Ends the attempt if its time is up, or has its probe sent again. */
void probe_tend(struct path *path, bool hurried);
/* Has probe_post() and reply_post() called. */
void probe_want_post(struct path *path);
/* Returns when to try again, or NEVER. */
int64_t probe_post(struct path *path);
/* Each returns false for a message that makes no sense. */
bool probe_take_reply(struct path *path, const struct probe *reply, size_t size);
bool probe_take_reject(struct path *path, const struct probe *reject);
/* Sends the path's messages over a new connection, until the old one works again. */
void probe_redial(struct path *path);

/* monitor.c feeds each path's state machine, and carries out its actions. */

void monitor_probe_passed(struct path *path, int64_t stamp, bool misrouted);
void monitor_probe_timed(struct path *path, int64_t rtt, bool repeated);
void monitor_probe_lost(struct path *path);
/* A reply has said which of the peer's rails are receiving stripes. */
void monitor_competition(struct peer *peer, uint32_t remotes, int64_t stamp);
void monitor_stripe_acked(struct path *path);
/* The peer has revoked its writes to this rail of ours, so those paths are looked at closely. */
void monitor_accuse(struct peer *peer, unsigned local);
/* For each path with an end at our rail of this number, or at the peer's. */
void monitor_link_lost(struct peer *peer, unsigned rail, bool ours);
/* Judges the peer's paths. Returns whether something is late, so that probes should be hurried. */
bool monitor_judge(struct peer *peer);

/* pairing.c decides which of the paths that have passed carry traffic. */

/* For each local rail, a bit for each of the peer's. */
struct rail_graph {
	unsigned local_count;
	unsigned remote_count;
	uint32_t edges[DEVICE_RAILS_MAX];
};

static inline bool has_edge(const struct rail_graph *graph, unsigned local, unsigned remote)
{
	return graph->edges[local] >> remote & 1;
}

/* The peer has told no address for its counterpart of this path's rail: that has had no link. */
static inline bool like_rail_is_absent(const struct path *path)
{
	const struct path *like = peer_like_path(path->peer, path->rail->index);

	return like && !path->peer->rails[like->remote].address.size;
}

/* Brings the states of a peer's paths in line with what the probes have found. */
void pairing_update(struct peer *peer);
/* matching.c: adds to `chosen` the fewest `open` edges that put to use every rail that they can. */
void matching_choose(const struct rail_graph *open, struct rail_graph *chosen);

/* carriers.c decides which of the paths in use take stripes, and which are held in reserve. */

void carriers_choose(struct peer *peer);
/* Has standbys measured, if the device's own paths have lost nearly all their speed. */
void carriers_watch_speed(struct peer *peer);

/* protection.c tells operators whether the device would survive a dead NIC, or is doing so. */

void protection_update(struct worker *worker);

/* report.c tells the counters, the trace and the log. */

/* The one way to change the state that operators see. */
void report_path_state(struct path *path, enum path_state next);
void report_probe(struct path *path, enum probe_result result);
void report_transport_error(struct rail *rail, const struct iface_error *error);
/* detour.c: warns, once for each rail, that its traffic leaves by another interface. */
void report_detour(struct path *path);

/*
 * nic_evidence.c reports what the NICs counted. protocol/nic_query.h says
 * how a report comes about.
 */

void evidence_want_report(struct path *path);
/* Has the rail's NIC read afresh. */
void evidence_read_nic(struct rail *rail);
/* Whether that reading has come, or never will. It then goes into the state file. */
bool evidence_is_fresh(struct rail *rail);
struct nic_change evidence_of(const struct rail *rail);
/* `told` is the far end's change, or NULL if the peer has not answered. */
void evidence_report(struct path *path, const struct nic_change *told);

/* interval.c says when each path is probed. */

/* What the peer's paths as a whole call for. */
struct outlook {
	uint32_t locals_in_use[TIER_COUNT]; /* a bit for each rail */
	uint32_t remotes_in_use[TIER_COUNT];
	uint32_t locals_routed;
	bool answers[TIER_COUNT]; /* a path in use does */
	bool desperate; /* no path in use is answering, or none can take the next stripe */
	bool hurried;
};

struct outlook interval_outlook(const struct peer *peer, bool hurried);
/* When its next attempt is to begin, or NEVER. */
int64_t interval_next_probe(const struct path *path, const struct outlook *outlook);
void interval_after_pass(struct path *path);
void interval_after_loss(struct path *path);
/* A peer is relaxed while nothing waits for it and all is well. */
void interval_set_relaxed(struct peer *peer, bool relaxed);
/* The time between hurried probes. */
int64_t interval_in_hurry(const struct worker *worker);
/* How seldom this worker would have the paths of relaxed peers probed. It may be under a second. */
int64_t interval_when_idle(const struct worker *worker);
