#include "tests/fleet/model.h"

#include <math.h>
#include <stdio.h>

#define LINK_RATE 45e9 /* bytes a second */
#define STRIPE	  524288.0
#define EPOCH	  INT64_C(1800000000)

enum {
	SECONDS = 40,
	FAULT_AT = SECONDS - 10,
	STANDBYS = 3,
	PEERS = 16,
	STUCK_WAITS = 6,
	EVENTS = 400
};
enum { ON_HOST, ACROSS_HOSTS, KINDS };

/* By the second. */
struct history {
	double inside[KINDS][SECONDS];
	double busy[SECONDS];
	double bytes[SECONDS];
};

struct job {
	struct plan plan;
	GRand *random;
	unsigned size;
	double compute, transfer, noise; /* seconds of a step, and the spread of both as a share */
	double congested;		 /* the share of hosts that congestion reaches */
	double *now;			 /* by rank */
	struct history *histories;
};

static void spread(double *seconds, double from, double to, double weight)
{
	for (int second = (int)from; second < SECONDS && second < to; second++)
		seconds[second] += weight * (fmin(to, second + 1) - fmax(from, second));
}

/* About normal, and now and then a pause such as a garbage collection makes. */
static double noisy(const struct job *job, double mean)
{
	double sum = 0;

	for (int i = 0; i < 12; i++)
		sum += g_rand_double(job->random);
	return mean * (1 + job->noise * (sum - 6)) +
	       (g_rand_double(job->random) < 0.002 ? fmin(0.1, mean) : 0);
}

static bool has_fault(const struct job *job, enum fault fault, double time)
{
	return job->plan.fault == fault && time >= FAULT_AT;
}

static unsigned next_in_ring(const struct job *job, unsigned rank)
{
	return (rank + job->plan.ranks_per_host) % job->size;
}

static bool is_slowed(const struct job *job, unsigned rank, double time)
{
	unsigned culprit = job->plan.culprit, host = rank / job->plan.ranks_per_host;

	return (has_fault(job, FAULT_SLOW_LINK, time) &&
		(rank == culprit || next_in_ring(job, rank) == culprit)) ||
	       (has_fault(job, FAULT_CONGESTION, time) &&
		host < fmax(job->congested * job->plan.hosts, 3));
}

/* The ranks are `first`, and `count` in all at intervals of `stride`. */
static void meet(struct job *job, int kind, unsigned first, unsigned count, unsigned stride)
{
	double start = 0, end = 0;

	for (unsigned i = 0; i < count; i++)
		start = fmax(start, job->now[first + i * stride]);
	for (unsigned i = 0, rank = first; i < count; i++, rank += stride) {
		double took = noisy(job, kind == ON_HOST ? job->transfer / 20 : job->transfer);

		if (kind == ACROSS_HOSTS) {
			took *= is_slowed(job, rank, start + took) ? 2 : 1;
			spread(job->histories[rank].busy, start, start + took, 1);
			spread(job->histories[rank].bytes, start, start + took,
			       LINK_RATE * job->transfer / took);
		}
		end = fmax(end, start + took);
	}
	for (unsigned i = 0, rank = first; i < count; i++, rank += stride) {
		spread(job->histories[rank].inside[kind], job->now[rank], end, 1);
		job->now[rank] = end;
	}
}

static void step(struct job *job)
{
	const struct plan *plan = &job->plan;

	for (unsigned rank = 0; rank < job->size; rank++) {
		double took = noisy(job, job->compute);
		bool late = rank == plan->culprit &&
			    has_fault(job, FAULT_LATE_RANK, job->now[rank] + took);

		job->now[rank] += took * (late ? 2 : 1);
	}
	for (unsigned host = 0; host < plan->hosts; host++)
		meet(job, ON_HOST, host * plan->ranks_per_host, plan->ranks_per_host, 1);
	for (unsigned place = 0; place < plan->ranks_per_host; place++)
		meet(job, ACROSS_HOSTS, place, plan->hosts, plan->ranks_per_host);
}

struct job *job_run(const struct plan *plan, GRand *random)
{
	struct job *job = g_new(struct job, 1);
	double length = 0.1 * pow(20, g_rand_double(random)),
	       share = g_rand_double_range(random, 0.2, 0.6);
	unsigned size = plan->hosts * plan->ranks_per_host;

	*job = (struct job){*plan,
			    random,
			    size,
			    length * (1 - share),
			    length * share,
			    g_rand_double_range(random, 0.01, 0.06),
			    g_rand_double_range(random, 0.3, 1.3),
			    g_new0(double, size),
			    g_new0(struct history, size)};
	while (job->now[0] < SECONDS + 2 * length)
		step(job);
	return job;
}

void job_free(struct job *job)
{
	g_free(job->now);
	g_free(job->histories);
	g_free(job);
}

static struct identity identity_of(const struct job *job, unsigned rank)
{
	struct identity identity = {(rank + UINT64_C(1)) * UINT64_C(0x9e3779b97f4a7c15),
				    (int32_t)rank, .pid = 40000 + rank % 977};

	snprintf(identity.host, sizeof(identity.host), "gpu%u", rank / job->plan.ranks_per_host);
	return identity;
}

/* Even ones are within a host, and odd ones across the hosts. */
static uint64_t comm_id(const struct job *job, unsigned rank, unsigned comm)
{
	unsigned group = comm % KINDS == ON_HOST ? rank / job->plan.ranks_per_host
						 : rank % job->plan.ranks_per_host;

	return (((uint64_t)comm << 32) + group + 1) * UINT64_C(0xbf58476d1ce4e5b9);
}

static uint64_t draw(const struct job *job, unsigned bits)
{
	return ((uint64_t)g_rand_int(job->random) << 32 | g_rand_int(job->random)) >> (64 - bits);
}

static void fill_ms(uint16_t *ms, const double *seconds)
{
	for (unsigned i = 0; i < PACE_SECONDS; i++)
		ms[i] = (uint16_t)lround(1000 * seconds[SECONDS - PACE_SECONDS + i]);
}

static bool hangs(const struct job *job)
{
	return job->plan.fault == FAULT_ABSENT_RANK;
}

/* In a hang the culprit's host waits for it over NVLink, and every other for that host. */
static void add_collectives(const struct job *job, unsigned rank, unsigned comm,
			    struct comm_collectives *record)
{
	const struct plan *plan = &job->plan;
	bool on_its_host = rank / plan->ranks_per_host == plan->culprit / plan->ranks_per_host;
	bool waits = hangs(job) && rank != plan->culprit &&
		     comm == (on_its_host ? ON_HOST : ACROSS_HOSTS);
	uint64_t entered = 1041 + (uint64_t)waits;
	int64_t idle = hangs(job) ? 94 * NS_PER_S : 0;

	*record = (struct comm_collectives){
		.id = comm_id(job, rank, comm),
		.rank = (int32_t)(comm % KINDS == ON_HOST ? rank % plan->ranks_per_host
							  : rank / plan->ranks_per_host),
		.size = (int32_t)(comm % KINDS == ON_HOST ? plan->ranks_per_host : plan->hosts),
		.follows_kernels = true,
		.latest_count = COLLECTIVES_KEPT,
		.entered = {entered},
		.started = {entered},
		.finished = {1041},
		.stalled = idle + (int64_t)draw(job, 24),
		.inside_ns = draw(job, 40),
	};
	if (comm < KINDS && !hangs(job))
		fill_ms(record->inside_ms, job->histories[rank].inside[comm]);
	for (unsigned i = 0; i < COLLECTIVES_KEPT; i++) {
		uint64_t sequence = entered - COLLECTIVES_KEPT + i;

		record->latest[i] = (struct collective){
			sequence, (sequence % 5 + comm + 1) << 20,
			idle + (int64_t)((uint64_t)(COLLECTIVES_KEPT - i) << 26 | draw(job, 26)),
			.progress = sequence == 1041 ? PROGRESS_RUNNING : PROGRESS_FINISHED,
			.numbered = true};
	}
}

static void add_comms(const struct job *job, unsigned rank, struct state_snapshot *snapshot)
{
	struct state_activity *activity = &snapshot->activity;

	snapshot->header.comm_slot_count = snapshot->header.live_comms = job->plan.comms;
	activity->collectives_count = job->plan.has_kernels ? job->plan.comms : 0;
	for (unsigned comm = 0; comm < job->plan.comms; comm++) {
		snapshot->comm_slots[comm] = (struct state_comm_slot){
			2, comm_id(job, rank, comm), .rank = RANK_UNKNOWN,
			.counters = {draw(job, 44), draw(job, 44), draw(job, 26), draw(job, 26),
				     draw(job, 42), draw(job, 42), .network_ns = draw(job, 42)}};
		add_collectives(job, rank, comm, &activity->collectives[comm]);
	}
	activity->comm_count = !hangs(job);
	activity->comms[0] =
		(struct comm_pace){comm_id(job, rank, ACROSS_HOSTS), .active = UINT16_MAX};
	fill_ms(activity->comms[0].network_ms, job->histories[rank].inside[ACROSS_HOSTS]);
}

static struct delivery delivery_of(const struct history *history, unsigned from, unsigned count)
{
	double busy = 0, bytes = 0;

	for (unsigned second = from; second < from + count; second++) {
		busy += history->busy[second] / count;
		bytes += history->bytes[second] / count;
	}
	return (struct delivery){(uint32_t)(busy * 1e6), (uint32_t)(bytes / 1024),
				 (uint32_t)(bytes / STRIPE)};
}

static void add_rails(const struct job *job, unsigned rank, struct state_snapshot *snapshot)
{
	struct rail_pace *pace = &snapshot->activity.rails[0];

	snapshot->header.rail_count = snapshot->header.rail_slot_count = 1 + STANDBYS;
	for (unsigned i = 0; i <= STANDBYS; i++) {
		snapshot->rails[i] = (struct state_rail){.role = i ? ROLE_STANDBY : ROLE_OWN,
							 .speed_mbps = 400000};
		snprintf(snapshot->rails[i].name, RAIL_NAME_BYTES, "mlx5_%u",
			 rank % job->plan.ranks_per_host ^ i);
		snapshot->rail_slots[i] = (struct state_rail_slot){
			i, true, CONDITION_READY, PROTECTION_PROTECTED,
			.counters = {draw(job, 44), draw(job, 44), .paths[PATH_UP] = PEERS}};
	}
	snapshot->activity.rail_count = 1;
	*pace = (struct rail_pace){
		.peer_share = 100,
		.earlier_seconds = SECONDS - PACE_SECONDS,
		.earlier = delivery_of(&job->histories[rank], 0, SECONDS - PACE_SECONDS)};
	memcpy(pace->peer_host, identity_of(job, next_in_ring(job, rank)).host, HOST_NAME_BYTES);
	memcpy(pace->peer_rail, snapshot->rails[0].name, RAIL_NAME_BYTES);
	for (unsigned i = 0; i < PACE_SECONDS; i++)
		pace->seconds[i] =
			delivery_of(&job->histories[rank], SECONDS - PACE_SECONDS + i, 1);
}

static struct path_note note_of(const struct state_snapshot *snapshot, unsigned rail)
{
	struct path_note note = {.state = PATH_UP,
				 .result = PROBE_OK,
				 .role = snapshot->rails[rail].role,
				 .peer_role = snapshot->rails[rail].role,
				 .in_reserve = rail != 0};

	memcpy(note.rail, snapshot->rails[rail].name, RAIL_NAME_BYTES);
	memcpy(note.peer_rail, note.rail, RAIL_NAME_BYTES);
	return note;
}

/* The ranks with its place on the hosts before its own. */
static struct identity peer_of(const struct job *job, unsigned rank, unsigned number)
{
	unsigned back = (number % (job->plan.hosts - 1) + 1) * job->plan.ranks_per_host;

	return identity_of(job, (rank + job->size - back) % job->size);
}

static void add_survey(const struct job *job, unsigned rank, struct state_snapshot *snapshot)
{
	struct state_survey *survey = &snapshot->survey;
	bool waits = hangs(job) && rank / job->plan.ranks_per_host !=
					   job->plan.culprit / job->plan.ranks_per_host;

	survey->time = snapshot->read_at;
	survey->path_count = PEERS * (1 + STANDBYS);
	for (unsigned i = 0; i < survey->path_count; i++)
		survey->paths[i] = (struct state_path){comm_id(job, rank, ACROSS_HOSTS),
						       peer_of(job, rank, i % PEERS),
						       note_of(snapshot, i / PEERS),
						       i / PEERS,
						       .age = (int64_t)draw(job, 42),
						       (int64_t)draw(job, 14),
						       draw(job, 35)};
	survey->wait_count = survey->stuck_connections = waits ? STUCK_WAITS : 0;
	for (unsigned i = 0; i < survey->wait_count; i++) {
		survey->waits[i] = (struct wait){comm_id(job, rank, ACROSS_HOSTS),
						 draw(job, 64),
						 peer_of(job, rank, i),
						 94 * NS_PER_S + (int64_t)draw(job, 24),
						 .connections = 4,
						 .direction = DIRECTION_RECV,
						 STAGE_CONNECTED,
						 WAIT_PEER_NOT_SENDING,
						 .stuck = true,
						 1 + STANDBYS};
		for (unsigned rail = 0; rail <= STANDBYS; rail++)
			survey->waits[i].paths[rail] = note_of(snapshot, rail);
	}
	snapshot->event_count = hangs(job) ? EVENTS : 0;
	for (unsigned i = 0; i < snapshot->event_count; i++)
		snapshot->events[i] = (struct state_event){
			i + 1,
			snapshot->header.started + (int64_t)draw(job, 30),
			{comm_id(job, rank, i % job->plan.comms), draw(job, 64),
			 (int64_t)draw(job, 20), peer_of(job, rank, i), .kind = EVENT_CONN_STAGE,
			 .to = STAGE_CONNECTED},
			i + 1};
}

void job_describe_rank(const struct job *job, unsigned rank, struct state_snapshot *snapshot)
{
	memset(snapshot, 0, offsetof(struct state_snapshot, rails));
	memset(&snapshot->survey, 0, offsetof(struct state_survey, waits));
	memset(&snapshot->abort, 0, offsetof(struct state_abort, waits));
	snapshot->read_at = (EPOCH + SECONDS) * NS_PER_S;
	snapshot->in_place = true;
	snapshot->header = (struct state_header){STATE_MAGIC,
						 STATE_VERSION,
						 .self = identity_of(job, rank),
						 "4711",
						 "ada",
						 .provider = "verbs",
						 .started = (EPOCH - 3600) * NS_PER_S,
						 .heartbeat = snapshot->read_at,
						 .stuck_after = 10 * NS_PER_S};
	snapshot->activity.second = EPOCH + SECONDS;
	snapshot->activity.seconds = PACE_SECONDS;
	add_comms(job, rank, snapshot);
	add_rails(job, rank, snapshot);
	add_survey(job, rank, snapshot);
}
