/* The inside of a link, for the files of this directory. */
#ifndef RAILSCOPE_SIM_END_H
#define RAILSCOPE_SIM_END_H

#include "tests/sim/caller/link.h"
#include "tests/sim/ledger.h"
#include "tests/sim/report.h"

enum { LINKS_MAX = 6, MESSAGES_MAX = 400, GROUP_MOST = 8, EAGER_BYTES = 4 * KIB };

/* One isend, or one irecv of a group. */
struct job {
	unsigned first; /* of its messages */
	unsigned count;
	bool posted;
	bool flushing;
	void *request; /* NULL again once it is done */
};

enum end_stage { END_NEW, END_OPENING, END_WORKING, END_CLOSING, END_CLOSED };

/* What a sender does in the very turn in which its last send completes. */
enum departure { DEPARTURE_NONE, DEPARTURE_CLOSE, DEPARTURE_FINALIZE, DEPARTURE_KILL };

struct end {
	char name[24];
	struct link *link;
	struct end *other;
	struct rank *rank;
	struct host *host; /* the rank's */
	bool sends;

	/* Its habits. */
	unsigned depth; /* the most requests in flight */
	bool on_gpu;
	bool by_dmabuf;
	bool registers_each;	 /* buffer by itself, rather than all as one */
	bool leaves_it_to_timer; /* with all posted, it makes no call until the other end is done */
	int64_t pace;		 /* the longest wait between two posts */
	int64_t thinks_for;	 /* now and then, before its next step */
	enum departure departure;
	unsigned departs_after; /* so many completions */

	enum end_stage stage;
	bool must_abort;
	bool quit; /* with work undone */
	bool departed;
	int64_t resumes_at;
	void *listener;
	void *conn;
	void *whole_memory;
	void *memory[MESSAGES_MAX];
	struct buffer *buffers[MESSAGES_MAX];

	struct job jobs[MESSAGES_MAX];
	unsigned job_count, posted, done;
	unsigned oldest; /* of the jobs that are not done */
};

struct link {
	struct end sender, receiver;
	char handle[NCCL_HANDLE_BYTES];
	bool handle_ready;
	bool sees_failback;
	unsigned message_count;
	int64_t opened_at;
	int64_t progress_at;
	int64_t worked_at; /* the same, but for errors and closes */
	int tags[MESSAGES_MAX];
};

/* plan.c: fills in a link between these ranks, whose messages are numbered from `first_message`. */
void link_draw(struct link *link, struct rank *from, struct rank *to, unsigned first_message);

/* work.c: posts and tests. Returns whether anything came of it, or sets *error. */
bool end_work(struct end *end, enum nccl_result *error);
/* Whether the sends of all these messages have completed. */
bool sends_completed(const struct link *link, unsigned first, unsigned count);
void end_deregister(struct end *end);
void end_think(struct end *end);

#endif
