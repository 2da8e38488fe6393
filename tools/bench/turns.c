#include "tools/bench/turns.h"

#include <poll.h>
#include <signal.h>

#include "tools/run/channel.h"

enum { CHECK_RANKS_MS = 100 };
enum word { WORD_FAILED, WORD_WAITING, WORD_FINISHED };

static void say(int channel, enum word word)
{
	if (channel >= 0)
		channel_swap(channel, &(char){(char)word}, &(char){0}, 1);
}

void turn_await(int channel)
{
	say(channel, WORD_WAITING);
}

void turns_leave(int channel)
{
	say(channel, WORD_FINISHED);
}

static void signal_pair(const struct child *pair, int signal)
{
	for (int i = 0; i < 2; i++)
		if (pair[i].pid)
			kill(pair[i].pid, signal);
}

static void resume(const struct child *pair, int channel)
{
	signal_pair(pair, SIGCONT);
	channel_send(channel, "", 1);
}

/* A pair that waits is stopped, or its plugin's threads would take from another's turn. */
static enum word await_pause(struct child *pair, int channel)
{
	char word = WORD_FAILED;

	while (poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, CHECK_RANKS_MS) <= 0)
		if (interrupted() || child_has_ended(&pair[0]) || child_has_ended(&pair[1]))
			return WORD_FAILED;
	channel_receive(channel, &word, 1);
	signal_pair(pair, SIGSTOP);
	return (enum word)word;
}

/* All trials take the same number of turns, so they finish in the same round. */
void turns_conduct(struct child *ranks, const int *channels, unsigned trials)
{
	enum word word = WORD_WAITING;

	for (size_t i = 0; i < trials && word != WORD_FAILED; i++)
		word = await_pause(&ranks[2 * i], channels[i]);
	for (size_t round = 0; word == WORD_WAITING; round++) {
		for (size_t place = 0; place < trials && word != WORD_FAILED; place++) {
			/* The order is reversed each time, so that none always follows the same. */
			size_t i = round % 2 ? trials - 1 - place : place;

			resume(&ranks[2 * i], channels[i]);
			word = await_pause(&ranks[2 * i], channels[i]);
		}
	}
	for (size_t i = 0; i < trials; i++)
		resume(&ranks[2 * i], channels[i]);
}
