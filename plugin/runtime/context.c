#include "plugin/runtime/context.h"

#include <stdlib.h>

#include "plugin/runtime/process.h"
#include "plugin/util/lock.h"
#include "plugin/util/signals.h"

enum { CONTEXT_ABI = 11 };

/* It is freed once it is finalized and no later one is open. */
struct context {
	struct list link;
	struct comm *comm; /* NULL once that has ended */
	/* The last thread to listen or connect, while it lives. It reads `comm` without the lock.
	 */
	_Atomic(const void *) caller;
	uint64_t id;
	int traffic_class;
	bool finalized;
};

/* The lock is taken before all of the process's, and its holder takes no signals. */
static struct lock lock = LOCK_INITIALIZER;
static struct list contexts = {&contexts, &contexts}; /* the oldest first */

static pthread_once_t hooks_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_hook;
static _Thread_local char this_thread; /* its address tells threads apart */

static sigset_t enter(void)
{
	sigset_t mask = signals_hold();

	lock_take(&lock);
	return mask;
}

static void leave(const sigset_t *mask)
{
	lock_release(&lock);
	signals_resume(mask);
}

static void end_comm(struct context *context)
{
	if (context->comm)
		process_finalize(context->comm);
	context->comm = NULL;
}

/* The thread will make no more calls with this context. */
static void release(struct context *context, const void *thread)
{
	if (context->caller == thread)
		context->caller = NULL;
	if (context->finalized && !context->caller)
		end_comm(context);
}

static void on_thread_exit(void *thread)
{
	sigset_t mask = enter();

	list_for_each (context, &contexts, struct context, link)
		release(context, thread);
	leave(&mask);
}

static void after_fork_in_child(void)
{
	lock_init(&lock);
	list_init(&contexts);
}

static void install_hooks(void)
{
	pthread_key_create(&exit_hook, on_thread_exit);
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

struct context *context_open(struct comm *comm)
{
	struct context *context = malloc(sizeof(*context));

	if (!context) {
		log_warn("cannot make a communicator: out of memory");
		process_finalize(comm);
		return NULL;
	}
	*context = (struct context){
		.comm = comm, .id = comm->id, .traffic_class = comm->traffic_class};
	pthread_once(&hooks_once, install_hooks);

	sigset_t mask = enter();

	list_append(&contexts, &context->link);
	leave(&mask);
	return context;
}

/* A parent that has never connected ends at its finalize, and its child may still want to. */
static void restart_comm(struct context *context)
{
	if (!process_init(CONTEXT_ABI, NULL, context->id, &context->comm))
		context->comm->traffic_class = context->traffic_class;
}

struct comm *context_use(struct context *context)
{
	if (context->caller == &this_thread)
		return context->comm;

	sigset_t mask = enter();

	if (!context->comm)
		restart_comm(context);

	struct comm *comm = context->comm;

	if (comm && !pthread_setspecific(exit_hook, &this_thread))
		context->caller = &this_thread;
	leave(&mask);
	return comm;
}

/* A child is always later than its parent, so nobody can use these any more. */
static void free_latest_finalized(void)
{
	for (struct list *link = contexts.previous; link != &contexts;) {
		struct context *latest = owner_of(link, struct context, link);

		link = link->previous;
		if (!latest->finalized)
			return;
		end_comm(latest);
		list_remove(&latest->link);
		free(latest);
	}
}

void context_finalize(const struct context *finalized)
{
	sigset_t mask = enter();

	list_for_each (context, &contexts, struct context, link) {
		if (context != finalized)
			continue;
		context->finalized = true;
		release(context, &this_thread);
	}
	free_latest_finalized();
	leave(&mask);
}
