/*
 * The health of one path, as a state machine. Each function takes an event, and returns the actions
 * that its caller must carry out. Only state.c writes the fields, and it knows nothing of peers,
 * probes or transports.
 *
 * The price of a wrong guess decides how much evidence a step needs. Keeping new work off a path is
 * free, revoking its writes costs a resend, and blaming it sends somebody to check a cable. All
 * evidence is relative: a witness is an answer of the same peer on another path.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum health_state {
	HEALTH_UNTESTED, /* a candidate that has yet to pass a full-size probe */
	HEALTH_STANDBY,	 /* it has passed, and pairing has not chosen it */
	HEALTH_ACTIVE,	 /* it takes stripes */
	HEALTH_DOUBTED,	 /* it gets no new work */
	HEALTH_SUSPECT,	 /* its writes have been revoked */
	HEALTH_FAILED,	 /* it is blamed, and must pass again */
	HEALTH_STATE_COUNT,
};

enum health_action {
	ACTION_PAIR = 1 << 0,	     /* choose the peer's paths anew */
	ACTION_RESCHEDULE = 1 << 1,  /* the paths that take new work have changed */
	ACTION_REVOKE = 1 << 2,	     /* have its stripes sent again */
	ACTION_FORGET_RATE = 1 << 3, /* measure it afresh */
	ACTION_PROVE = 1 << 4,	     /* its next probe is to be a full-size one */
	ACTION_FAIL_OVER = 1 << 5,   /* count and report it, and look for a replacement */
};

/* docs/internals/protocol.md gives the reasons for the values. */
extern const struct health_policy {
	int64_t late_ns;	       /* an ack, after which probes are hurried */
	int64_t witness_spacing_ns;    /* answers closer than this count as one */
	unsigned witnesses_to_doubt;   /* while its own probe is unanswered */
	unsigned witnesses_to_suspect; /* likewise */
	int64_t suspect_ns;	       /* with no sign of life, beyond its usual delays */
	int64_t suspect_unmeasured_ns; /* the same, while its rate is unknown */
	unsigned suspect_doublings;    /* of those, one for each recent false alarm */
	int64_t blame_ns;	       /* for a suspect path to answer a probe */
	int64_t stall_ns;	       /* with probes answered and no stripe acked; it doubles */
	unsigned congestion_factor;    /* on all waits before blame, while others get through */
	unsigned stalls_tolerated;
	unsigned refusals_tolerated; /* epochs in a row that ended for its failed writes */
	int64_t slow_ns;	     /* far below the peer's best path, before it is degraded */
	unsigned probation_probes;   /* prompt ones in a row, before a suspect takes work again */
	int64_t prompt_ns;	     /* for such a probe; TCP takes longer to resend a lost one */
	int64_t memory_ns;	     /* of false alarms and failures */
	unsigned flaps_tolerated;    /* after which it is held down, twice as long each time */
	unsigned hold_doublings;
	int64_t gone_ns;	/* of refusals at the peer's address, before that counts as gone */
	int64_t refusal_gap_ns; /* between two of them that count as one run */
} health_policy;

struct health {
	enum health_state state;
	bool was_used;
	bool slow;
	bool lossy;	    /* its probation keeps starting over */
	unsigned probation; /* the prompt answers that it still owes */
	int64_t probation_since;

	/* Probes. */
	int64_t rtt;
	int64_t answered_stamp;	  /* of the latest one that was answered */
	int64_t unanswered_since; /* 0 if that was the last one */
	unsigned lost_probes;	  /* in a row */
	int64_t round_lost_at;	  /* when those made up a round */
	int64_t contact_at;
	unsigned witnesses;
	int64_t witness_stamp;
	int64_t competition_stamp; /* of the latest that found one of its ends receiving stripes */
	int64_t first_refusal, last_refusal; /* 0 unless its address refuses connections */

	/* Stripes. */
	int64_t progress_at; /* when the wait for the next ack began */
	int64_t acked_at;
	unsigned stalls;	 /* with no stripe acked in between */
	unsigned refused_epochs; /* likewise */
	int64_t slow_since;

	/* History. */
	int64_t suspected_at;
	int64_t accused_at; /* when the peer revoked its own writes on it; 0 once that is cleared */
	unsigned suspicions;
	int64_t failed_at;
	unsigned flaps;
	int64_t held_until; /* a failed path is not probed before then */
};

/* What a judgement needs to know of the path's surroundings. */
struct health_view {
	int64_t now;
	int64_t stretch;       /* the factor for all waits, above 1 on a host short of CPU */
	uint32_t stripes;      /* in flight */
	int64_t stripe_ns;     /* the time that one takes; 0 while the rate is unknown */
	int64_t peer_heard_at; /* the stamp of the latest probe that it answered on any path */
	bool excused;	       /* the peer has just come back from a silence on all paths */
	bool has_alternative;  /* another path to the peer is active, and has not stalled */
};

/* Events of probing. A `stamp` is the time at which the probe was sent. */
void health_probe_sent(struct health *health, int64_t now);
void health_rtt_measured(struct health *health, int64_t rtt);
unsigned health_probe_passed(struct health *health, int64_t stamp);
/* `repeated` if it had to be sent again. */
unsigned health_probe_timed(struct health *health, const struct health_view *view, int64_t rtt,
			    bool repeated);
unsigned health_probe_lost(struct health *health, int64_t now);
unsigned health_witnessed(struct health *health, int64_t stamp);
/* A small probe has been answered, where a full-size one is still to be. */
void health_contact_made(struct health *health, int64_t now);
void health_competition_seen(struct health *health, int64_t stamp);
void health_presence_seen(struct health *health, bool refused, int64_t now);

/* Events of traffic. */
void health_became_busy(struct health *health, int64_t now);
unsigned health_stripe_acked(struct health *health, int64_t now);
void health_epoch_refused(struct health *health);
void health_accused(struct health *health, int64_t now);
/* Returns ACTION_PAIR if it has become slow, or is so no longer. */
unsigned health_rate_compared(struct health *health, double rate, double best_rate, int64_t now);

/* Events around it. */
unsigned health_link_lost(struct health *health, const struct health_view *view);
void health_paired(struct health *health, bool chosen, int64_t now);
/* Another path has failed, whose NIC this one may share. Returns whether it must pass again. */
bool health_retest(struct health *health);
void health_peer_woke(struct health *health);
void health_silence_ended(struct health *health, int64_t now);

/* The passing of time. */
unsigned health_judge(struct health *health, const struct health_view *view);

/* Whether a verdict waits for evidence, so that the peer's paths should be probed in a hurry. */
bool health_wants_probes(const struct health *health, const struct health_view *view);
/* Whether a whole round of probes has gone unanswered. */
bool health_round_lost(const struct health *health);
/* Whether its rate is recent enough to be compared. */
bool health_lately_measured(const struct health *health, int64_t now);

static inline bool health_in_use(const struct health *health)
{
	return health->state >= HEALTH_ACTIVE && health->state <= HEALTH_SUSPECT;
}

static inline bool health_is_degraded(const struct health *health)
{
	return health->slow || health->lossy;
}

static inline bool health_passed(const struct health *health)
{
	return health->state == HEALTH_STANDBY || health_in_use(health);
}

static inline bool health_address_is_gone(const struct health *health)
{
	return health->last_refusal - health->first_refusal >= health_policy.gone_ns;
}
