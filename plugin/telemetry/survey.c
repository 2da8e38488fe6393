#include "plugin/telemetry/survey.h"

#include <stdatomic.h>

#include "plugin/telemetry/state.h"
#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"

/* Messages that were under way at an abort may still complete, and are no sign of recovery. */
#define RESUMED_AFTER NS_PER_S

enum loss { LOSS_NONE, LOSS_FAILED, LOSS_GIVEN_UP };

static _Atomic(enum loss) first_loss; /* since the last survey */
static uint64_t messages_before;
static int64_t watched_since, published_at;

void survey_note_loss(bool given_up)
{
	atomic_compare_exchange_strong(&first_loss, &(enum loss){LOSS_NONE},
				       given_up ? LOSS_GIVEN_UP : LOSS_FAILED);
}

struct draft survey_begin(void)
{
	size_t turn = (state->header.survey_count + 1) % 2;
	struct draft draft = {&state->surveys[turn], &state->activities[turn],
			      .time = clock_wall()};

	if (!state->header.survey_count)
		watched_since = draft.time;
	memset(draft.survey, 0, offsetof(struct state_survey, waits));
	memset(draft.activity, 0, offsetof(struct state_activity, rails));
	draft.activity->second = draft.time / NS_PER_S;
	draft.activity->seconds = (uint32_t)MIN(
		MAX(draft.activity->second - watched_since / NS_PER_S - 1, 0), PACE_SECONDS);
	return draft;
}

static void keep_waits(const struct state_survey *survey, bool given_up)
{
	struct state_abort *kept = &state->abort;
	uint32_t count = MIN(survey->wait_count, STATE_WAITS);

	if (!count || !state_reserve(kept->waits, count * sizeof(*kept->waits)))
		return;
	__atomic_store_n(&kept->time, 0, __ATOMIC_SEQ_CST);
	memcpy(kept->waits, survey->waits, count * sizeof(*kept->waits));
	kept->wait_count = count;
	kept->given_up = given_up;
	kept->resumed = false;
	__atomic_store_n(&kept->time, survey->time, __ATOMIC_RELEASE);
}

/* What follows the first loss is its consequence, until the process moves messages again. */
static void follow_losses(const struct draft *draft)
{
	enum loss loss = atomic_exchange(&first_loss, LOSS_NONE);
	struct state_abort *kept = &state->abort;

	if (kept->time && published_at > kept->time + RESUMED_AFTER &&
	    draft->messages > messages_before)
		kept->resumed = true;
	if (loss && (!kept->time || kept->resumed))
		keep_waits(&state->surveys[state->header.survey_count % 2], loss == LOSS_GIVEN_UP);
	messages_before = draft->messages;
}

void survey_publish(const struct draft *draft)
{
	follow_losses(draft);
	draft->survey->time = published_at = clock_wall();
	__atomic_store_n(&state->header.survey_count, state->header.survey_count + 1,
			 __ATOMIC_RELEASE);
}
