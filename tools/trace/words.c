#include "tools/trace/words.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "order.h"
#include "tools/clock.h"

struct text short_name(const struct identity *who)
{
	if (!who->process)
		return text_format("an unknown peer");
	if (who->rank >= 0)
		return text_format("rank %d", who->rank);
	if (who->pid)
		return text_format("pid %u on %s", who->pid, TEXT_FIELD(who->host).s);
	return text_format("process %s%s%s", text_process(who->process).s,
			   who->host[0] ? " on " : "", TEXT_FIELD(who->host).s);
}

struct text full_name(const struct identity *who)
{
	if (!who->process || who->rank < 0 || !who->host[0])
		return short_name(who);
	if (!who->pid)
		return text_format("rank %d (%s)", who->rank, TEXT_FIELD(who->host).s);
	return text_format("rank %d (%s, pid %u)", who->rank, TEXT_FIELD(who->host).s, who->pid);
}

struct text utc_text(int64_t time)
{
	time_t seconds = time / NS_PER_S;
	struct text text = {""};
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		strftime(text.s, sizeof(text.s), "%F %T UTC", &parts);
	return text;
}

struct text path_text(const char *path)
{
	return text_safe(path, SIZE_MAX);
}

struct text rails_text(const struct path_note *path)
{
	const char *role = path->role == ROLE_STANDBY ? " (standby)" : "";

	if (!strcmp(path->rail, path->peer_rail))
		return text_format("%s%s", TEXT_FIELD(path->rail).s, role);
	return text_format("%s%s->%s", TEXT_FIELD(path->rail).s, role,
			   TEXT_FIELD(path->peer_rail).s);
}

struct text count_text(uint64_t count, const char *noun)
{
	const char *ending = noun[strlen(noun) - 1] == 's' ? "es" : "s";

	return text_format("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : ending);
}

void identity_learn(struct identity *known, const struct identity *news, bool first_hand)
{
	bool is_whole = news->pid != 0;

	if (!known->process || (is_whole && (first_hand || !known->pid)))
		*known = *news;
	else if (!known->host[0])
		memcpy(known->host, news->host, sizeof(known->host));
}

bool is_same_path(const struct path_note *a, const struct path_note *b)
{
	return !strcmp(a->rail, b->rail) && !strcmp(a->peer_rail, b->peer_rail) &&
	       a->role == b->role;
}

int compare_identities(const struct identity *a, const struct identity *b)
{
	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;

	int order = strverscmp(a->host, b->host);

	return order ?: ORDER(a->process, b->process);
}

json_t *identity_json(const struct identity *who)
{
	if (!who->process)
		return json_null();
	return json_pack("{s:s, s:o, s:s, s:o}", "process", text_process(who->process).s, "rank",
			 who->rank >= 0 ? json_integer(who->rank) : json_null(), "host",
			 TEXT_FIELD(who->host).s, "pid",
			 who->pid ? json_integer(who->pid) : json_null());
}

json_t *path_json(const struct path_note *path)
{
	return json_pack("{s:s, s:s, s:s, s:s, s:s}", "rail", TEXT_FIELD(path->rail).s, "peer_rail",
			 TEXT_FIELD(path->peer_rail).s, "role", rail_role_name(path->role), "state",
			 path_state_name(path->state), "result", probe_result_name(path->result));
}

json_t *seconds_json(int64_t ns)
{
	return json_real(to_seconds(ns));
}
