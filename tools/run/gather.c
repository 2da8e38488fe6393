#include "tools/run/gather.h"

#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tools/clock.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"

#define GREETING_MAGIC "railscope gather"
#define DIAL_TIMEOUT   (2 * NS_PER_S)
#define REDIAL_PAUSE   (100 * NS_PER_MS)

/* Callers that have not yet said who they are. One more puts the oldest out, and it calls again. */
enum { STRANGERS_MAX = 256 };

struct greeting {
	char magic[16];
	char protocol[32];
	char job_id[JOB_ID_BYTES];
	char host[HOST_NAME_BYTES];
	int32_t rank;
	int32_t size;
};

struct welcome {
	char magic[16];
	char refusal[240]; /* empty for none */
};

struct door {
	const struct launch *launch;
	const char *protocol;
	struct arrival *arrivals;
	int arrived;
	unsigned callers;
	struct pollfd polled[STRANGERS_MAX + 1]; /* the listener is last */
	struct {
		size_t filled;
		struct greeting greeting;
	} strangers[STRANGERS_MAX];
};

struct text rank_title(int rank, const char *host)
{
	if (!*host)
		return text_format("rank %d", rank);
	return text_format("%s (rank %d)", text_safe(host, HOST_NAME_BYTES).s, rank);
}

static struct text objection_to(const struct door *door, const struct greeting *greeting)
{
	const struct launch *launch = door->launch;

	if (strcmp(TEXT_FIELD(greeting->protocol).s, door->protocol) != 0)
		return text_format("it speaks '%s', and rank 0 '%s'",
				   TEXT_FIELD(greeting->protocol).s, door->protocol);
	if (strncmp(greeting->job_id, launch->job_id, sizeof(launch->job_id)) != 0)
		return text_format(
			"it belongs to another job than rank 0; give each its own --port");
	if (greeting->size != launch->size || greeting->rank < 0 || greeting->rank >= launch->size)
		return text_format("it expects %d ranks, and rank 0 expects %d", greeting->size,
				   launch->size);
	if (greeting->rank == 0 || door->arrivals[greeting->rank].channel >= 0)
		return text_format("%s has that rank already",
				   TEXT_FIELD(door->arrivals[greeting->rank].host).s);
	return (struct text){""};
}

static bool admit(struct door *door, int channel, const struct greeting *greeting)
{
	if (memcmp(greeting->magic, GREETING_MAGIC, sizeof(greeting->magic)) != 0)
		return false;

	struct text objection = objection_to(door, greeting);
	struct welcome welcome = {.magic = GREETING_MAGIC};

	snprintf(welcome.refusal, sizeof(welcome.refusal), "%.239s", objection.s);
	if (*objection.s)
		warnx("refused %s: %s", rank_title(greeting->rank, greeting->host).s, objection.s);
	if (!channel_send(channel, &welcome, sizeof(welcome)) || *objection.s)
		return false;

	struct arrival *arrival = &door->arrivals[greeting->rank];

	arrival->channel = channel;
	snprintf(arrival->host, sizeof(arrival->host), "%.63s", TEXT_FIELD(greeting->host).s);
	door->arrived++;
	return true;
}

static void hear_stranger(struct door *door, unsigned index)
{
	int channel = door->polled[index].fd;
	struct greeting *greeting = &door->strangers[index].greeting;
	size_t *filled = &door->strangers[index].filled;
	bool open = channel_gather(channel, greeting, sizeof(*greeting), filled);

	if (open && *filled < sizeof(*greeting))
		return;
	if (!open || !admit(door, channel, greeting))
		close(channel);
	door->polled[index].fd = -1;
}

static void take_caller(struct door *door)
{
	int channel = tcp_accept(door->polled[STRANGERS_MAX].fd);

	if (channel < 0) {
		nap(NS_PER_MS); /* out of descriptors, the listener stays readable */
		return;
	}

	unsigned index = door->callers++ % STRANGERS_MAX;

	if (door->polled[index].fd >= 0)
		close(door->polled[index].fd);
	door->polled[index].fd = channel;
	door->strangers[index].filled = 0;
}

static void keep_door(struct door *door, int listener)
{
	int64_t deadline = monotonic_now() + door->launch->wait;

	for (unsigned i = 0; i <= STRANGERS_MAX; i++)
		door->polled[i] = (struct pollfd){i < STRANGERS_MAX ? -1 : listener, POLLIN, 0};
	while (door->arrived < door->launch->size && ms_until(deadline) && !interrupted()) {
		if (poll(door->polled, STRANGERS_MAX + 1, ms_until(deadline)) <= 0)
			continue;
		for (unsigned i = 0; i < STRANGERS_MAX; i++)
			if (door->polled[i].revents)
				hear_stranger(door, i);
		if (door->polled[STRANGERS_MAX].revents)
			take_caller(door);
	}
	for (unsigned i = 0; i <= STRANGERS_MAX; i++)
		if (door->polled[i].fd >= 0)
			close(door->polled[i].fd);
}

/*
 * If as many listed hosts are absent as ranks, those are they, in whatever order the launcher dealt
 * the ranks out. Otherwise ranks are taken to fill the hosts in blocks.
 */
static void name_the_absent(const struct launch *launch, struct arrival *arrivals, int absent_ranks)
{
	static bool seen[HOSTS_MAX];
	const struct hostlist *hosts = &launch->hosts;
	int absent_hosts = hosts->count;
	int next = 0;

	for (int rank = 0; rank < launch->size; rank++) {
		int index = *arrivals[rank].host ? hostlist_find(hosts, arrivals[rank].host) : -1;

		if (index >= 0 && !seen[index]) {
			seen[index] = true;
			absent_hosts--;
		}
	}
	if (absent_hosts != absent_ranks && (!hosts->count || launch->size % hosts->count))
		return;
	for (int rank = 1; rank < launch->size; rank++) {
		if (arrivals[rank].channel >= 0)
			continue;
		while (seen[next] && next < hosts->count - 1)
			next++;
		snprintf(arrivals[rank].host, sizeof(arrivals[rank].host), "%s",
			 hosts->names[absent_hosts == absent_ranks
					      ? next++
					      : rank / (launch->size / hosts->count)]);
	}
}

bool gather_all(const struct launch *launch, const char *protocol, struct arrival *arrivals)
{
	static struct door door;
	int listener = tcp_listen(launch->port);

	if (listener < 0) {
		warn("cannot listen on port %d (--port picks another)", launch->port);
		return false;
	}
	allow_many_descriptors();
	for (int rank = 0; rank < launch->size; rank++)
		arrivals[rank] = (struct arrival){.channel = -1};
	memcpy(arrivals[0].host, launch->host, sizeof(launch->host));
	door = (struct door){launch, protocol, arrivals, .arrived = 1};
	keep_door(&door, listener);
	if (door.arrived < launch->size)
		name_the_absent(launch, arrivals, launch->size - door.arrived);
	return !interrupted();
}

/* Returns the channel, or -1 and why not. A refusal is left in `welcome`. */
static int knock(const struct tcp_address *root, const struct greeting *greeting,
		 struct welcome *welcome, struct text *error)
{
	int channel = tcp_dial(root, DIAL_TIMEOUT, error);

	if (channel < 0)
		return -1;
	tcp_set_timeout(channel, 5 * DIAL_TIMEOUT);
	if (!channel_send(channel, greeting, sizeof(*greeting)) ||
	    !channel_receive(channel, welcome, sizeof(*welcome)) ||
	    memcmp(welcome->magic, GREETING_MAGIC, sizeof(welcome->magic)) != 0) {
		*welcome = (struct welcome){0};
		*error = text_format("what listens there does not answer as rank 0");
	} else if (!*welcome->refusal) {
		tcp_set_timeout(channel, 0);
		return channel;
	}
	close(channel);
	return -1;
}

int gather_join(const struct launch *launch, const char *protocol)
{
	struct greeting greeting = {GREETING_MAGIC, .rank = launch->rank, .size = launch->size};
	struct text errors[ROOT_ADDRESSES_MAX];
	int64_t deadline = monotonic_now() + launch->wait;
	int tries = 0;

	snprintf(greeting.protocol, sizeof(greeting.protocol), "%s", protocol);
	memcpy(greeting.job_id, launch->job_id, sizeof(greeting.job_id));
	memcpy(greeting.host, launch->host, sizeof(greeting.host));
	for (; tries < launch->root_count || monotonic_now() < deadline; tries++) {
		int index = tries % launch->root_count;
		struct welcome welcome = {0};
		int channel = knock(&launch->roots[index], &greeting, &welcome, &errors[index]);

		if (*welcome.refusal)
			warnx("rank 0 refused %s: %s", rank_title(launch->rank, launch->host).s,
			      TEXT_FIELD(welcome.refusal).s);
		if (channel >= 0 || *welcome.refusal || interrupted())
			return channel;
		if (index == launch->root_count - 1)
			nap(REDIAL_PAUSE);
	}
	for (int i = 0; i < launch->root_count; i++)
		warnx("%s: rank 0 did not arrive at %s within %s: %s (--root says where it runs)",
		      rank_title(launch->rank, launch->host).s, tcp_format(&launch->roots[i]).s,
		      text_duration(launch->wait).s, errors[i].s);
	return -1;
}
