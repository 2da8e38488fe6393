#include "plugin/rail/path.h"

#include "plugin/rail/health.h"
#include "plugin/telemetry/observe.h"
#include "plugin/telemetry/slots.h"

struct path_note path_describe(const struct path *path)
{
	const struct peer_rail *remote = &path->peer->rails[path->remote];
	struct path_note note = {.state = (uint8_t)path->state, .result = (uint8_t)path->result};

	memcpy(note.rail, path->rail->spec->label, sizeof(note.rail));
	if (*remote->name)
		memcpy(note.peer_rail, remote->name, sizeof(note.peer_rail));
	else
		address_describe(&remote->address, note.peer_rail, sizeof(note.peer_rail));
	return note;
}

struct event path_event(const struct path *path, enum event_kind kind)
{
	return (struct event){
		.kind = (uint8_t)kind,
		.comm = path->peer->station->comm,
		.peer = path->peer->identity,
		.path = path_describe(path),
	};
}

static const char *explain_state(const struct path *path)
{
	if (path->state == PATH_DEGRADED)
		return path->slow ? ": it is far slower than the other paths"
				  : ": its traffic uses another interface";
	if (path->state != PATH_DOWN)
		return "";
	switch (path->result) {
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

/* What an operator should hear of is a warning: trouble, and its end. */
static void log_change(const struct path *path, const struct event *event)
{
	bool routine = event->from == PATH_UNUSED ? event->to == PATH_UP : event->to == PATH_UNUSED;
	struct line who = {0};

	line_add_identity(&who, &event->peer);
	log_at(routine || !path->peer->users ? NCCL_LOG_INFO : NCCL_LOG_WARN, __FILE__, __LINE__,
	       "path %s -> %s to %s is %s (was %s for %.1f s)%s", event->path.rail,
	       event->path.peer_rail, who.s, path_state_name(event->to),
	       path_state_name(event->from), to_seconds(event->duration), explain_state(path));
}

void path_enter(struct path *path, enum path_state next)
{
	enum path_state previous = path->state;
	uint64_t *gauge = path->rail->counters->paths;
	int64_t now = path->peer->station->now;

	if (next == previous)
		return;
	/* One that still passes has only made way for a better one. */
	if (path_in_use(path) && next == PATH_DOWN && !path->passed)
		path->rail->counters->failovers++;
	if (path->peer->users) {
		gauge[previous] -= previous != PATH_UNUSED;
		gauge[next] += next != PATH_UNUSED;
	}
	path->state = next;
	path->was_used |= path_in_use(path);

	struct event event = path_event(path, EVENT_PATH_STATE);

	event.from = (uint8_t)previous;
	event.to = (uint8_t)next;
	event.duration = now - path->state_since;
	path->state_since = now;
	observe_event(&event, false);
	log_change(path, &event);
}

bool path_send(struct path *path, enum endpoint role, struct header *message, size_t size)
{
	struct peer *peer = path->peer;

	if (!path->destination)
		path->destination =
			lane_resolve(path->rail->lane, &peer->rails[path->remote].address);
	message->ack = peer->stream.expected;
	return path->destination && rail_send(path->rail, role, path->destination, message, size);
}

void path_find_route(struct path *path)
{
	const struct rail *rail = path->rail;

	if (rail->lane)
		path->route = route_lookup(rail->spec->nic,
					   &rail->station->self.rails[rail->index].address,
					   &path->peer->rails[path->remote].address);
	else
		path->route = (struct route){.kind = ROUTE_NONE};
}

void path_want_errand(struct path *path)
{
	list_join(&path->peer->station->errands, &path->errand);
	path->peer->station->errands_at = 0;
}

void path_stripe_posted(struct path *path, uint32_t bytes)
{
	struct rail *rail = path->rail;

	path->stripe_bytes = bytes;
	load_add(&path->load, bytes, rail->station->now);
	load_add(&rail->load, bytes, rail->station->now);
	rail->counters->in_flight_bytes = rail->load.bytes;
	path->peer->stripes++;
}

void path_stripe_ended(struct path *path, uint32_t bytes, int64_t posted_at, bool delivered)
{
	struct rail *rail = path->rail;
	struct rail_counters *counters = rail->counters;
	int64_t now = station_clock_precise(rail->station);
	int64_t silence = path->unanswered_since ? peer_silence(path->peer) : 0;

	path->peer->stripes--;
	load_remove(&path->load, bytes, delivered, now);
	counters->busy_ns += (uint64_t)load_remove(&rail->load, bytes, delivered, now);
	counters->in_flight_bytes = rail->load.bytes;
	if (!delivered)
		return;
	health_note_life(path, silence);
	path->witnessed = path->stalls = path->rejections = 0;
	counters->sent_bytes += bytes;
	counters->sent_messages++;
	counters->rate = load_bytes_per_second(&rail->load);
	histogram_add(&counters->stripe_latency, STRIPE_LATENCY_FIRST_NS,
		      (uint64_t)(now - posted_at));
}
