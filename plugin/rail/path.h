/* One of our rails paired with one of a peer's. */
#pragma once

#include "plugin/rail/route.h"
#include "plugin/rail/station.h"
#include "plugin/util/settings.h"

/* Which probe comes next. A failure leads to STEP_SCOUT, and on a new path then to STEP_GREET. */
enum probe_step {
	STEP_GREET, /* a small one, to begin with */
	STEP_SCOUT, /* a small one over a new connection, since TCP backs off on the old one */
	STEP_PROVE, /* after either of those, a full-size one */
	STEP_WATCH, /* small ones, from then on */
};

struct attempt {
	bool open;
	uint8_t flags; /* enum message_flag */
	enum probe_step step;
	int64_t began;
	int64_t stamp; /* when it was posted; 0 until then */
	struct backoff backoff;
};

struct owed_reply {
	int64_t expires; /* 0 when none is owed */
	int64_t stamp;
	uint8_t flags;
	enum endpoint endpoint;
	struct backoff backoff;
};

struct path {
	struct peer *peer;
	struct rail *rail;
	destination destination; /* resolved at first use */
	enum endpoint endpoint;	 /* that sends its messages */
	enum path_state state;
	uint8_t remote; /* the peer's rail */
	struct load load;
	uint32_t stripe_bytes; /* of the latest stripe */

	/* What the probes have found. */
	enum probe_result result;
	struct route route;
	bool passed;	/* a full-size probe has, since the path was last in doubt */
	bool misrouted; /* at either end */
	int64_t rtt;
	int64_t answered_stamp;	  /* of the latest probe that was answered */
	int64_t unanswered_since; /* 0 if that was the last one */
	unsigned failures;	  /* attempts in a row with no answer */
	int64_t round_failed_at;  /* when those made up a round */
	unsigned witnessed;	  /* times since that the peer has answered elsewhere */
	int64_t witnessed_stamp;
	int64_t accused_until;	/* the peer has given up on writes to its rail */
	int64_t suspected_at;	/* when its stripes were last resent for want of any answer */
	int64_t established_on; /* the endpoint's `used_since` when it last got an answer */
	int64_t refused_since;	/* since when that endpoint has had no connection */

	/* The probing to come. */
	enum probe_step step;
	bool redialled;
	int64_t probe_at;
	int64_t pause; /* between the attempts of an unused candidate */
	struct attempt attempt;
	struct owed_reply reply;
	struct list errand;

	/* Its record. */
	int64_t state_since;
	bool was_used;
	bool slow;
	unsigned flaps;
	unsigned suspicions; /* in quick succession, none of which has ended in its going down */
	int64_t slow_since;
	unsigned stalls;     /* with no stripe delivered in between */
	unsigned rejections; /* likewise: epochs that ended because writes failed or were refused */
	int64_t failed_at;
	int64_t held_until;
};

static inline bool path_in_use(const struct path *path)
{
	return path->state == PATH_UP || path->state == PATH_DEGRADED;
}

/* It has answered no probe since it came under suspicion. */
static inline bool path_suspect(const struct path *path)
{
	return path->suspected_at > path->answered_stamp;
}

/* Gets no new work, though it is not yet blamed. */
static inline bool path_doubtful(const struct path *path)
{
	return path->failures || path->witnessed >= 3 || path_suspect(path);
}

/* Whether a whole round of probes has gone unanswered. */
static inline bool path_failed_round(const struct path *path)
{
	return path->failures >= (unsigned)settings.probe_attempts;
}

/* The one way to change a path's state: counts, logs and tells every observer. */
void path_enter(struct path *path, enum path_state next);
struct path_note path_describe(const struct path *path);
/* An event about this path, with what all kinds have in common. */
struct event path_event(const struct path *path, enum event_kind kind);

/* Fills in the header's rail and acknowledgement. Returns false if it must be tried again. */
bool path_send(struct path *path, enum endpoint role, struct header *message, size_t size);
void path_find_route(struct path *path);
void path_want_errand(struct path *path);

void path_stripe_posted(struct path *path, uint32_t bytes);
void path_stripe_ended(struct path *path, uint32_t bytes, int64_t posted_at, bool delivered);
