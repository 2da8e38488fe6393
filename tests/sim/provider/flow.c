/*
 * Connections. Each carries the transfers from one endpoint to one place, a part at a time. It
 * holds what the network will not take and tries again ever more seldom, so that data can arrive
 * long after a rail has healed, and after its sender has closed.
 */
#include <stdio.h>

#include "tests/sim/audit.h"
#include "tests/sim/faults.h"
#include "tests/sim/ledger.h"
#include "tests/sim/provider/parts.h"

#define REDIAL_AFTER NS_PER_S

enum { PART_LEAST = 2 * KIB, PART_MOST = 256 * KIB, REORDER_DEPTH = 8, WINDOW_MOST = 128 * KIB };

enum flow_state { FLOW_IDLE, FLOW_DIALLING, FLOW_OPEN };

struct flow {
	struct list link;
	struct list sibling;
	struct list caller;
	struct alarm alarm;
	bool orphaned; /* its endpoint is closed */
	struct place from, to;
	enum flow_state state;
	int64_t stalled_since; /* 0 while it moves */
	bool message_dropped;  /* by a full queue, and not yet sent again */
	int64_t wedged_until;
	int64_t window; /* the bytes that it will yet send with no acknowledgement coming back */

	struct list transfers;
	struct transfer *moving; /* NULL while no part is on the wire */
	size_t part;
};

static struct list flows = {&flows, &flows};

#define TELL_FLOW(flow, format, ...) \
	tell_detail("%s:%u -> %s:%u " format, (flow)->from.adapter->name, (flow)->from.port, \
		    (flow)->to.adapter->name, (flow)->to.port, ##__VA_ARGS__)

static const char *transfer_text(const struct transfer *transfer)
{
	static char text[64];

	if (transfer->kind == TRANSFER_READ)
		return "read";
	if (transfer->kind == TRANSFER_MESSAGE)
		return transfer->reach < transfer->size
			       ? "a cancelled message"
			       : message_text(transfer->bytes, transfer->size);
	snprintf(text, sizeof(text), "write %#x, %zu of %zu bytes", (unsigned)transfer->data,
		 transfer->carried, transfer->size);
	return text;
}

static void drop_transfers(struct flow *flow)
{
	list_for_each (transfer, &flow->transfers, struct transfer, link)
		transfer_free(transfer);
	flow->moving = NULL;
}

static void free_flow(struct flow *flow)
{
	drop_transfers(flow);
	alarm_cancel(&flow->alarm);
	list_remove(&flow->link);
	list_remove(&flow->sibling);
	list_remove(&flow->caller);
	free(flow);
}

/* An orphan is freed when its alarm next rings. */
static void reset(struct flow *flow, const char *why)
{
	TELL_FLOW(flow, "is reset: %s", why);
	drop_transfers(flow);
	flow->state = FLOW_IDLE;
	flow->stalled_since = 0;
	alarm_set(&flow->alarm, 0);
}

/* The posts fail. Their data may be sitting in a switch all the same. */
static void give_up(struct flow *flow)
{
	flow->wedged_until = world.now + scenario.wedged_for;
	if (one_in(2)) {
		reset(flow, "it has stalled for too long");
		return;
	}
	list_for_each (transfer, &flow->transfers, struct transfer, link) {
		if (transfer->post)
			post_end(transfer->post, FI_ETIMEDOUT);
	}
	flow->stalled_since = world.now;
	alarm_set(&flow->alarm, scenario.first_retry);
}

static void stall(struct flow *flow, int64_t first_retry)
{
	if (!flow->stalled_since) {
		TELL_FLOW(flow, "stalls");
		flow->stalled_since = world.now;
	}

	int64_t waited = world.now - flow->stalled_since;

	if (waited > scenario.give_up_after)
		give_up(flow);
	else
		alarm_set(&flow->alarm, waited + first_retry);
}

static void finish_dialling(struct flow *flow)
{
	if (!network_route(flow->from.adapter, flow->to.adapter)) {
		reset(flow, "no route");
	} else if (flow->from.adapter->dead ||
		   !network_passes(flow->from.adapter, flow->to.adapter, 0) ||
		   !network_passes(flow->to.adapter, flow->from.adapter, 0)) {
		stall(flow, scenario.tcp ? REDIAL_AFTER : scenario.first_retry);
	} else {
		flow->state = endpoint_at(flow->to) ? FLOW_OPEN : FLOW_IDLE;
		flow->stalled_since = 0;
	}
}

/* A registration is looked up once, so closing it does not stop a write that has begun. */
static bool admits(struct flow *flow, struct transfer *transfer, const struct endpoint *target)
{
	const struct domain *domain = target ? target->domain : domain_of(flow->to.adapter);

	if (target && scenario.kind->direct && !vector_holds(target->vector, flow->from)) {
		reset(flow, "its target does not know it");
		return false;
	}
	if (!transfer->to && domain)
		transfer->to = region_reach(domain, target, transfer);
	if (!transfer->to) {
		reset(flow, "a bad key");
		return false;
	}
	return true;
}

static void serve_read(struct flow *flow, struct transfer *read)
{
	struct adapter *adapter = flow->to.adapter;

	TELL_FLOW(flow, "serves a read");
	if (ledger_find(read->to)->on_gpu)
		adapter->flushed_at = MAX(adapter->flushed_at, read->posted_at);
	transfer_arrived(read);
	transfer_free(read);
}

static void deliver_part(struct flow *flow, struct transfer *write, struct endpoint *target)
{
	size_t at = write->carried, part = MIN(flow->part, write->reach - at);
	const struct buffer *buffer = ledger_find(write->to);

	if (target && buffer)
		audit_target(&hosts[buffer->host].ranks[buffer->comm], flow->to.adapter->rail,
			     &target->epoch_seen);
	write->carried += part;
	TELL_FLOW(flow, "delivers %s", transfer_text(write));
	if (part) {
		ledger_check_read(write->bytes + at, part);
		ledger_check_write(write->to + at, part);
		memcpy(write->to + at, write->bytes + at, part);
	}
	if (write->carried < write->reach)
		return;
	transfer_arrived(write);
	if (target && write->carried == write->size)
		endpoint_receive(target, write);
	else
		transfer_free(write);
}

static void deliver_message(struct flow *flow, struct transfer *message, struct endpoint *target)
{
	TELL_FLOW(flow, "delivers %s", transfer_text(message));
	transfer_arrived(message);
	if (message->reach == message->size)
		endpoint_receive(target, message);
	else
		transfer_free(message);
}

/* A cut in the other direction lets a window's worth through before the sender stops. */
static bool may_cross(struct flow *flow, bool answered)
{
	if (flow->from.adapter->dead ||
	    !network_passes(flow->from.adapter, flow->to.adapter, flow->moving->size))
		return false;
	if (flow->moving->kind == TRANSFER_WRITE && flow->to.adapter->defects[DEFECT_DROP_WRITES])
		return false;
	if (answered)
		flow->window = draw_scale(64, WINDOW_MOST);
	else if (flow->window >= 0)
		flow->window -= (int64_t)flow->part;
	return flow->window >= 0;
}

static void finish_part(struct flow *flow)
{
	struct transfer *transfer = flow->moving;
	struct endpoint *target = endpoint_at(flow->to);
	bool answered = network_passes(flow->to.adapter, flow->from.adapter, 0);
	bool writes = transfer->kind == TRANSFER_WRITE;
	bool taken = target || (revocation_leaks && writes && !flow->to.adapter->dead);

	if (!may_cross(flow, answered) || (!taken && !answered)) {
		stall(flow, scenario.first_retry);
		return;
	}
	flow->stalled_since = 0;
	flow->moving = NULL;
	if (!taken) {
		report->tallies[TALLY_WRITES_STOPPED] += writes;
		reset(flow, "its target is closed");
	} else if (transfer->kind == TRANSFER_MESSAGE) {
		deliver_message(flow, transfer, target);
	} else if (admits(flow, transfer, target)) {
		if (writes)
			deliver_part(flow, transfer, target);
		else
			serve_read(flow, transfer);
	}
	faults_note_traffic(flow->from.adapter, flow->to.adapter, writes);
}

static struct transfer *next_transfer(const struct flow *flow)
{
	struct transfer *next = NULL;
	unsigned seen = 0;

	list_for_each (other, &flow->transfers, struct transfer, link) {
		if (!next || other->ready_at < next->ready_at)
			next = other;
		if (!(other->kind == TRANSFER_MESSAGE ? scenario.reorders_sends
						      : scenario.reorders_writes) ||
		    ++seen == REORDER_DEPTH)
			break;
	}
	return next;
}

/* A message is never dropped twice running, which would take as long as a dead rail is given. */
static bool is_dropped(struct flow *flow, bool writes)
{
	bool dropped = !flow->message_dropped &&
		       network_overflows(flow->from.adapter, flow->to.adapter, writes);

	flow->message_dropped = dropped && !writes;
	report->tallies[TALLY_DROPS] += dropped;
	return dropped;
}

/* Messages wait in a deep queue side by side, so flow_add() has counted that time. */
static int64_t time_on_wire(const struct flow *flow)
{
	bool queues = flow->from.adapter->queue_depth || flow->to.adapter->queue_depth;

	return queues && flow->moving->kind == TRANSFER_MESSAGE
		       ? 0
		       : network_occupy(flow->from.adapter, flow->to.adapter, flow->part);
}

static void begin_part(struct flow *flow)
{
	struct transfer *transfer = flow->moving = next_transfer(flow);

	if (!transfer)
		return;
	if (is_dropped(flow, transfer->kind == TRANSFER_WRITE)) {
		flow->moving = NULL;
		stall(flow, scenario.first_retry);
		return;
	}
	flow->part = transfer->size;
	if (transfer->kind == TRANSFER_WRITE) {
		flow->part = (size_t)draw_scale(PART_LEAST, PART_MOST);
		flow->part = MIN(flow->part, transfer->size - transfer->carried);
	}

	int64_t takes = time_on_wire(flow);

	alarm_set(&flow->alarm, MAX(takes, transfer->ready_at - world.now));
	/* So that the parts of several writes take turns. */
	transfer->ready_at = flow->alarm.at;
}

static void ring_flow(struct alarm *alarm)
{
	struct flow *flow = owner_of(alarm, struct flow, alarm);

	if (flow->state == FLOW_DIALLING && !flow->orphaned)
		finish_dialling(flow);
	else if (flow->moving)
		finish_part(flow);
	else if (flow->state == FLOW_OPEN && list_empty(&flow->transfers) &&
		 !endpoint_at(flow->to) && network_passes(flow->to.adapter, flow->from.adapter, 0))
		reset(flow, "its target has said goodbye");

	if (!flow->moving)
		begin_part(flow);
	if (flow->orphaned && list_empty(&flow->transfers))
		free_flow(flow);
}

static bool is_same(struct place a, struct place b)
{
	return a.adapter == b.adapter && a.port == b.port;
}

/* From whichever end has fewer, so that the centre of a crowd is not charged for the search. */
static struct flow *find_flow(const struct endpoint *from, struct place to)
{
	const struct endpoint *target = endpoint_at(to);

	if (scenario.form == FORM_CROWD && target && target->flows_seen < from->flows_seen) {
		list_for_each (flow, &target->callers, struct flow, caller) {
			if (is_same(flow->from, from->place))
				return flow;
		}
		return NULL;
	}
	list_for_each (flow, &from->flows, struct flow, sibling) {
		if (is_same(flow->to, to))
			return flow;
	}
	return NULL;
}

static struct flow *find_or_add_flow(struct endpoint *from, struct place to)
{
	struct endpoint *target = endpoint_at(to);
	struct flow *flow = find_flow(from, to);

	if (flow)
		return flow;
	flow = NEW(struct flow, .alarm.ring = ring_flow, .from = from->place, .to = to);
	list_init(&flow->transfers);
	list_init(&flow->caller);
	list_append(&flows, &flow->link);
	list_append(&from->flows, &flow->sibling);
	from->flows_seen++;
	if (target) {
		list_append(&target->callers, &flow->caller);
		target->flows_seen++;
	}
	return flow;
}

struct flow *flow_for_post(struct endpoint *from, struct place to)
{
	struct flow *flow = find_or_add_flow(from, to);

	if (world.now < flow->wedged_until)
		return NULL;
	/* A fuzzer answers no dial, and its victim must get to post all the same. */
	if (flow->state == FLOW_IDLE && scenario.kind->dials && scenario.form != FORM_FORGED) {
		flow->state = FLOW_DIALLING;
		alarm_set(&flow->alarm, 2 * network_delay());
	} else if (flow->state == FLOW_IDLE) {
		flow->state = FLOW_OPEN;
	}
	return flow->state == FLOW_OPEN ? flow : NULL;
}

void flow_add(struct flow *flow, struct transfer *transfer)
{
	TELL_FLOW(flow, "posts %s", transfer_text(transfer));
	transfer->ready_at = world.now + network_delay();
	if (transfer->kind == TRANSFER_MESSAGE)
		transfer->ready_at += network_queueing(flow->to.adapter);
	list_append(&flow->transfers, &transfer->link);
	/* TCP resends a lone segment as soon as another follows it, and else sits out its back-off.
	 */
	if (!flow->moving && (!flow->stalled_since || flow->message_dropped))
		alarm_hasten(&flow->alarm, scenario.latency);
}

void flows_note_close(struct endpoint *endpoint)
{
	list_for_each (flow, &endpoint->flows, struct flow, sibling) {
		list_remove(&flow->sibling);
		flow->orphaned = true;
		if (list_empty(&flow->transfers))
			free_flow(flow);
	}
	list_for_each (flow, &endpoint->callers, struct flow, caller) {
		list_remove(&flow->caller);
		if (!flow->alarm.place)
			alarm_set(&flow->alarm, network_delay());
	}
}

void flows_note_kill(void)
{
	list_for_each (flow, &flows, struct flow, link) {
		if (flow->to.adapter->dead && !flow->alarm.place)
			alarm_set(&flow->alarm, network_delay());
	}
}

void flows_reset(const struct adapter *adapter)
{
	list_for_each (flow, &flows, struct flow, link) {
		if (flow->from.adapter == adapter || flow->to.adapter == adapter)
			reset(flow, "by a fault");
	}
}

void flows_nudge(void)
{
	list_for_each (flow, &flows, struct flow, link) {
		if (flow->stalled_since && one_in(2))
			alarm_hasten(&flow->alarm, draw_scale(NS_PER_US, 200 * NS_PER_MS));
	}
}

void flows_clear(void)
{
	list_for_each (flow, &flows, struct flow, link)
		free_flow(flow);
}
