/* Draws the messages of a link, and the habits of its callers. */
#include <limits.h>

#include "tests/sim/caller/end.h"

enum { STRIPE_BYTES = 64 * KIB };

/* Each has few bytes on average, since copying them is most of what a run costs. */
static const struct mix {
	unsigned odds;
	unsigned most_messages;
	unsigned written_odds; /* that a message is too large to go eagerly */
	unsigned largest;
} mixes[] = {
	{40, 3, 1, 4 * MIB},		  /* long enough to fill a path's window */
	{12, MESSAGES_MAX, 60, 16 * KIB}, /* many enough to use up credits and packets */
	{3, 12, 1, 300 * KIB},
	{1, 48, 2, 128 * KIB},
};

/* Of each link in a short life: eager and empty ones ahead of their receives, and striped ones. */
static const size_t short_life_sizes[] = {100, 0, 3 * STRIPE_BYTES, EAGER_BYTES, EAGER_BYTES + 1};

static size_t draw_size(const struct mix *mix)
{
	if (!one_in(mix->written_odds))
		return one_in(8) ? draw_below(2) * EAGER_BYTES : (size_t)draw_scale(1, EAGER_BYTES);

	size_t size = (size_t)draw_scale(EAGER_BYTES + 1, mix->largest);

	if (one_in(10))
		return EAGER_BYTES + 1;
	return size > STRIPE_BYTES && one_in(3) ? size - size % STRIPE_BYTES + draw_below(3) - 1
						: size;
}

static void draw_habits(struct end *end, struct link *link, struct rank *rank, unsigned most_depth)
{
	struct host *host = rank->host;

	end->rank = rank;
	end->link = link;
	end->host = host;
	end->sends = end == &link->sender;
	end->other = end->sends ? &link->receiver : &link->sender;
	end->depth = (unsigned)draw_scale(1, most_depth);
	end->on_gpu = host->ptr_support & NCCL_MEMORY_CUDA && !one_in(3);
	end->by_dmabuf = end->on_gpu && host->ptr_support & NCCL_MEMORY_DMABUF && one_in(2);
	end->registers_each = link->message_count < 50 && one_in(3);
	end->thinks_for = one_in(2) ? 0 : draw_scale(NS_PER_MS, 2 * NS_PER_S);
	if (one_in(5))
		end->pace = draw_scale(NS_PER_MS, 8 * NS_PER_S) / (link->message_count + 1);
	/* By then the paths of an earlier link may have gone to sleep. */
	if (one_in(16))
		end->resumes_at = world.now + draw_between(0, 6 * NS_PER_S);
}

static void draw_jobs(struct link *link)
{
	struct end *sender = &link->sender, *receiver = &link->receiver;
	unsigned largest_group = one_in(2) ? 1 : GROUP_MOST;

	for (unsigned i = 0; i < link->message_count; i++)
		sender->jobs[sender->job_count++] = (struct job){.first = i, .count = 1};
	for (unsigned first = 0, count; first < link->message_count; first += count) {
		count = 1 + draw_below(MIN(largest_group, link->message_count - first));
		receiver->jobs[receiver->job_count++] =
			(struct job){.first = first, .count = count};
	}
}

static struct buffer *add_buffer(const struct end *end, unsigned message, size_t size, size_t slack)
{
	return ledger_add((struct buffer){.capacity = size + slack,
					  .size = size,
					  .message = message,
					  .host = (unsigned)end->host->index,
					  .comm = end->rank->comm,
					  .receives = !end->sends,
					  .on_gpu = end->on_gpu});
}

static void draw_messages(struct link *link, const struct mix *mix, unsigned first_message)
{
	static const int tags[] = {0, 1, INT_MAX, -1, 7};
	unsigned tag_count = one_in(2) ? 1 : 1 + draw_below(COUNT_OF(tags));

	for (unsigned i = 0; i < link->message_count; i++) {
		size_t size =
			scenario.form == FORM_SHORT_LIFE ? short_life_sizes[i] : draw_size(mix);

		link->tags[i] = tags[draw_below(tag_count)];
		link->sender.buffers[i] = add_buffer(&link->sender, first_message + i, size, 0);
	}
	for (unsigned i = 0; i < link->message_count; i++) {
		size_t size = link->sender.buffers[i]->size;
		size_t slack = one_in(2) ? 0 : (size_t)draw_scale(1, mix->largest);

		link->receiver.buffers[i] =
			add_buffer(&link->receiver, first_message + i, size, slack);
	}
}

/* One link uses all that its device offers, and waits for the failback. The other is plain. */
static void shorten_life(struct link *link)
{
	struct end *ends[] = {&link->sender, &link->receiver};
	bool first = link->sender.host->index == 0;

	link->message_count = COUNT_OF(short_life_sizes);
	link->sees_failback = first;
	for (unsigned i = 0; i < COUNT_OF(ends); i++) {
		ends[i]->on_gpu = first && ends[i]->host->ptr_support & NCCL_MEMORY_CUDA;
		ends[i]->by_dmabuf =
			ends[i]->on_gpu && ends[i]->host->ptr_support & NCCL_MEMORY_DMABUF;
		ends[i]->registers_each = false;
		ends[i]->depth = ends[i]->sends ? link->message_count : 1;
		ends[i]->pace = ends[i]->sends ? 0 : 50 * NS_PER_MS;
	}
}

/* Mostly with all sent. Otherwise the receiver is owed some messages, and waits in vain for more.
 */
static void draw_departure(struct end *sender)
{
	unsigned count = sender->link->message_count;

	if (scenario.form != FORM_RANDOM || !count || !one_in(4))
		return;
	sender->departure = one_in(2)	? DEPARTURE_CLOSE
			    : one_in(2) ? DEPARTURE_FINALIZE
					: DEPARTURE_KILL;
	sender->departs_after = one_in(4) ? 1 + draw_below(count) : count;
	sender->leaves_it_to_timer = false;
}

void link_draw(struct link *link, struct rank *from, struct rank *to, unsigned first_message)
{
	const struct mix *mix = mixes;

	while (!one_in(mix->odds))
		mix++;
	*link = (struct link){
		.progress_at = world.now, .worked_at = world.now, .sees_failback = one_in(12)};
	link->message_count = one_in(40) ? 0 : (unsigned)draw_between(1, mix->most_messages);
	draw_habits(&link->sender, link, from, 2 * GROUP_MOST * NCCL_RECEIVES_IN_FLIGHT);
	draw_habits(&link->receiver, link, to, 2 * NCCL_RECEIVES_IN_FLIGHT);
	if (one_in(4))
		(one_in(2) ? &link->sender : &link->receiver)->leaves_it_to_timer = true;
	if (scenario.form == FORM_SHORT_LIFE)
		shorten_life(link);
	draw_departure(&link->sender);
	draw_jobs(link);
	draw_messages(link, mix, first_message);
}
