#include "plugin/rail/provider_errors.h"

#include "plugin/rail/peer.h"
#include "plugin/telemetry/observe.h"

#define QUIET_FOR (60 * NS_PER_S)

static bool has_failed_path(const struct rail *rail)
{
	list_for_each (peer, &rail->station->awake, struct peer, awake) {
		for_each_path (path, peer) {
			if (path->rail == rail && path->was_used && !path_in_use(path))
				return true;
		}
	}
	return false;
}

/*
 * Posts also fail in a healthy job, when they meet an endpoint that a peer has just closed. TCP's
 * errors add nothing to the warnings about its paths, and a rail that will not open has its own.
 */
static bool deserves_warning(const struct rail *rail, const struct lane_error *error)
{
	if (!rail->lane || rail->spec->nic->provider->kind != PROVIDER_RDMA)
		return false;
	return (!error->vendor_code && error->vendor_text) || has_failed_path(rail);
}

/* Where to note it, or NULL if it is no news or there has been too much of that. */
static struct recent_error *place_for(struct rail *rail, const struct lane_error *error, bool warn)
{
	struct recent_error *vacant = NULL;

	for (struct recent_error *recent = rail->recent_errors;
	     recent < rail->recent_errors + RECENT_ERRORS; recent++) {
		if (recent->expires <= rail->station->now)
			vacant = recent;
		else if (recent->error == error->error && recent->vendor_code == error->vendor_code)
			return warn && !recent->warned ? recent : NULL;
	}
	return vacant;
}

void rail_report_error(struct rail *rail, const struct lane_error *error)
{
	/* In this order, since a dead rail can fail every post, and there may be many peers. */
	struct recent_error *place = place_for(rail, error, true);
	bool warn = place && deserves_warning(rail, error);

	if (!place || (!warn && !place_for(rail, error, false)))
		return;
	*place = (struct recent_error){rail->station->now + QUIET_FOR, error->error,
				       error->vendor_code, warn};
	observe_provider_error(
		&(struct provider_error){
			.comm = rail->station->comm,
			.rail = rail->spec->label,
			.operation = error->operation,
			.error = error->error,
			.error_text = lane_error_text(-error->error),
			.vendor_code = error->vendor_code,
			.vendor_text = error->vendor_text,
		},
		warn);
}
