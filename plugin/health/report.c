#include "mismatch.h"
#include "plugin/health/health.h"
#include "plugin/telemetry/observe.h"
#include "plugin/util/settings.h"

/* The same transport error on a rail is reported at most this often. */
#define ERROR_INTERVAL (60 * NS_PER_S)

static struct event path_event(const struct path *path, enum event_kind kind)
{
	return (struct event){
		.kind = (uint8_t)kind,
		.comm = peer_comm_id(path->peer),
		.peer = path->peer->identity,
		.path = path_describe(path),
	};
}

static const char *explain_state(const struct path *path)
{
	if (path->state == PATH_DEGRADED && path->health.lossy)
		return ": it loses packets, and gets no data while another path works. Check the "
		       "cables, the optics and the error counters at both ends";
	if (path->state == PATH_DEGRADED)
		return path->health.slow ? ": it is far slower than the other paths"
					 : ": its traffic uses another interface";
	if (path->state != PATH_DOWN)
		return "";
	switch (path->probe.result) {
	case PROBE_SIZE_LIMITED:
		return ": size_limited, small probes pass and full-size ones do not. Check the MTU "
		       "at both ends and on the switches";
	case PROBE_WRONG_INTERFACE:
		return ": wrong_interface, its traffic would use another interface";
	case PROBE_UNREACHABLE:
		return ": unreachable, there is no route. Check the link and the routes";
	default:
		return ": it does not deliver, while the peer answers on another path. Check the "
		       "NICs, cables and switch ports at both ends";
	}
}

/*
 * What an operator should hear of is a warning: trouble, and its end. A path in reserve troubles
 * no traffic, and a rail that is not open has had its warning.
 */
static void log_change(const struct path *path, const struct event *event)
{
	bool routine =
		path->in_reserve || !path->rail->iface ||
		(event->from == PATH_UNUSED ? event->to == PATH_UP : event->to == PATH_UNUSED);
	const char *mismatch =
		path->state == PATH_DOWN ? mismatch_advice(path->probe.result) : NULL;
	struct line who = {0}, why = {0};

	line_add_identity(&who, &event->peer);
	if (mismatch)
		line_add(&why, ": %s, %s", probe_result_name(path->probe.result), mismatch);
	else
		line_add(&why, "%s", explain_state(path));
	log_at(routine || !peer_has_conns(path->peer) ? NCCL_LOG_INFO : NCCL_LOG_WARN, __FILE__,
	       __LINE__, "%spath %s -> %s to %s is %s (was %s for %.1f s)%s",
	       path_tier(path) == TIER_OWN ? "" : "standby ", event->path.rail,
	       event->path.peer_rail, who.s, path_state_name(event->to),
	       path_state_name(event->from), to_seconds(event->duration), why.s);
}

void report_path_state(struct path *path, enum path_state next)
{
	enum path_state previous = path->state;
	uint64_t *gauge = path->rail->counters->paths;
	int64_t now = path->peer->worker->now;

	if (next == previous)
		return;
	if (peer_has_conns(path->peer)) {
		gauge[previous] -= previous != PATH_UNUSED;
		gauge[next] += next != PATH_UNUSED;
	}
	path->state = next;

	struct event event = path_event(path, EVENT_PATH_STATE);

	event.from = (uint8_t)previous;
	event.to = (uint8_t)next;
	event.duration = now - path->state_since;
	path->state_since = now;
	observe_event(&event, false);
	log_change(path, &event);
}

void report_probe(struct path *path, enum probe_result result)
{
	const struct attempt *attempt = &path->probe.attempt;
	unsigned lost = path->health.lost_probes;
	struct event event = path_event(path, EVENT_PROBE_RESULT);
	bool routine = result == path->probe.result &&
		       (attempt->step == STEP_WATCH || lost > (unsigned)settings.probe_attempts);

	event.path.result = (uint8_t)result;
	event.attempt = lost + 1;
	event.probe_bytes =
		(uint32_t)(attempt->flags & FLAG_FULL_SIZE ? path->rail->iface->message_limit
							   : sizeof(struct probe));
	event.duration =
		path->peer->worker->now - (attempt->stamp ? attempt->stamp : attempt->began);
	path->rail->counters->probes[result]++;
	observe_event(&event, routine);
}

/* One that pairing has merely replaced has not failed. */
static bool has_failed_path(const struct rail *rail)
{
	list_for_each (peer, &rail->worker->awake, struct peer, awake) {
		for_each_path (path, peer) {
			if (path->rail == rail && path->health.was_used &&
			    !health_passed(&path->health))
				return true;
		}
	}
	return false;
}

/*
 * Posts also fail in a healthy job, when they meet an endpoint that a peer has just closed. TCP's
 * errors add nothing to the warnings about its paths, and a rail that will not open has its own.
 */
static bool deserves_warning(const struct rail *rail, const struct iface_error *error)
{
	if (!rail->iface || rail->spec->nic->provider->kind != PROVIDER_RDMA)
		return false;
	return error->unusual || (!error->vendor_code && !error->about && error->vendor_text) ||
	       has_failed_path(rail);
}

/* Where to note it, or NULL if it is no news or there has been too much of that. */
static struct recent_error *place_for(struct rail *rail, const struct iface_error *error, bool warn)
{
	struct recent_error *vacant = NULL;

	for (struct recent_error *recent = rail->recent_errors;
	     recent < rail->recent_errors + RECENT_ERRORS; recent++) {
		if (recent->expires <= rail->worker->now)
			vacant = recent;
		else if (recent->error == error->error && recent->vendor_code == error->vendor_code)
			return warn && !recent->warned ? recent : NULL;
	}
	return vacant;
}

static void add_other_end(struct line *line, const struct rail *rail, destination about)
{
	list_for_each (peer, &rail->worker->peers, struct peer, link) {
		for (unsigned remote = 0; remote < peer->rail_count; remote++) {
			const struct path *path = peer_path(peer, rail->index, remote);

			if (path->destination != about)
				continue;
			line_add(line, "with rail %s of ", path_describe(path).peer_rail);
			line_add_identity(line, &peer->identity);
			line_add(line, ": ");
			return;
		}
	}
}

void report_transport_error(struct rail *rail, const struct iface_error *error)
{
	/* In this order, since a dead rail can fail every post, and there may be many peers. */
	struct recent_error *place = place_for(rail, error, true);
	bool warn = place && deserves_warning(rail, error);

	if (!place || (!warn && !place_for(rail, error, false)))
		return;
	*place = (struct recent_error){rail->worker->now + ERROR_INTERVAL, error->error,
				       error->vendor_code, warn};

	struct line text = {0};

	if (error->about)
		add_other_end(&text, rail, error->about);
	line_add(&text, "%s", error->vendor_text ?: "");
	observe_provider_error(
		&(struct provider_error){
			.comm = worker_comm_id(rail->worker),
			.rail = rail->spec->label,
			.operation = error->operation,
			.error = error->error,
			.error_text = rail->worker->transport->error_text(-error->error),
			.vendor_code = error->vendor_code,
			.vendor_text = text.s,
		},
		warn);
}
