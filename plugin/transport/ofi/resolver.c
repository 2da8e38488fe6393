#include "plugin/transport/ofi/resolver.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#include "plugin/transport/ofi/verbs.h"
#include "plugin/util/clock.h"

/* An answer is old from when it was asked for. Refusals that end sooner are mere back-pressure. */
#define ANSWER_GOOD_FOR	  (500 * NS_PER_MS)
#define REFUSALS_HARMLESS (100 * NS_PER_MS)

/* Short, because the kernel can miss a quick reply to its ARP request until this time is up. */
enum { ASKING_MS = 100 };

struct callee {
	struct address address;
	struct rdma_cm_id *question; /* NULL when none is open */
	int64_t asked_at;
	int64_t reachable_until;
	int64_t connected_until[ENDPOINT_COUNT]; /* NEVER while its posts are accepted */
};

struct dialler {
	struct callee *callees; /* by destination, which is an index into the address vector */
	size_t room;
	struct sockaddr *source;
	struct rdma_event_channel *answers;

	typeof(&rdma_create_event_channel) rdma_create_event_channel;
	typeof(&rdma_destroy_event_channel) rdma_destroy_event_channel;
	typeof(&rdma_create_id) rdma_create_id;
	typeof(&rdma_destroy_id) rdma_destroy_id;
	typeof(&rdma_resolve_addr) rdma_resolve_addr;
	typeof(&rdma_get_cm_event) rdma_get_cm_event;
	typeof(&rdma_ack_cm_event) rdma_ack_cm_event;
};

static bool find_functions(struct dialler *dialler, void *library)
{
	return FIND_FUNCTION(library, *dialler, rdma_create_event_channel) &&
	       FIND_FUNCTION(library, *dialler, rdma_destroy_event_channel) &&
	       FIND_FUNCTION(library, *dialler, rdma_create_id) &&
	       FIND_FUNCTION(library, *dialler, rdma_destroy_id) &&
	       FIND_FUNCTION(library, *dialler, rdma_resolve_addr) &&
	       FIND_FUNCTION(library, *dialler, rdma_get_cm_event) &&
	       FIND_FUNCTION(library, *dialler, rdma_ack_cm_event);
}

int dialler_open(const struct nic *nic, struct dialler **opened)
{
	void *library = FI_VERSION_LT(fi_version(), FI_VERSION(1, 21)) ? verbs_library(nic) : NULL;
	struct dialler dialler = {.source = nic->info->src_addr};

	*opened = NULL;
	if (!library || !find_functions(&dialler, library))
		return 0;
	dialler.answers = dialler.rdma_create_event_channel();
	if (!dialler.answers)
		return -errno;
	fcntl(dialler.answers->fd, F_SETFL, O_NONBLOCK);
	*opened = malloc(sizeof(dialler));
	if (!*opened) {
		dialler.rdma_destroy_event_channel(dialler.answers);
		return -FI_ENOMEM;
	}
	**opened = dialler;
	return 0;
}

static void drop_question(const struct dialler *dialler, struct callee *callee)
{
	if (callee->question)
		dialler->rdma_destroy_id(callee->question);
	callee->question = NULL;
}

void dialler_close(struct dialler *dialler)
{
	if (!dialler)
		return;
	for (size_t to = 0; to < dialler->room; to++)
		drop_question(dialler, &dialler->callees[to]);
	dialler->rdma_destroy_event_channel(dialler->answers);
	free(dialler->callees);
	free(dialler);
}

bool dialler_add(struct dialler *dialler, destination to, const struct address *address)
{
	if (!dialler)
		return true;
	if (to >= dialler->room) {
		size_t room = 2 * to + 16;
		struct callee *callees = realloc(dialler->callees, room * sizeof(*callees));

		if (!callees)
			return false;
		memset(callees + dialler->room, 0, (room - dialler->room) * sizeof(*callees));
		dialler->callees = callees;
		dialler->room = room;
	}
	dialler->callees[to].address = *address;
	return true;
}

static void ask(struct dialler *dialler, destination to)
{
	struct callee *callee = &dialler->callees[to];
	void *context = (void *)(uintptr_t)to; /* NOLINT(performance-no-int-to-ptr): callees move */

	callee->asked_at = clock_coarse();
	if (dialler->rdma_create_id(dialler->answers, &callee->question, context, RDMA_PS_TCP))
		callee->question = NULL;
	else if (dialler->rdma_resolve_addr(callee->question, dialler->source,
					    (struct sockaddr *)callee->address.bytes, ASKING_MS))
		drop_question(dialler, callee);
}

static void take_answers(struct dialler *dialler)
{
	struct rdma_cm_event *event;

	while (!dialler->rdma_get_cm_event(dialler->answers, &event)) {
		struct callee *callee = &dialler->callees[(uintptr_t)event->id->context];

		if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED)
			callee->reachable_until = callee->asked_at + ANSWER_GOOD_FOR;
		dialler->rdma_ack_cm_event(event);
		drop_question(dialler, callee);
	}
}

bool dialler_allows(struct dialler *dialler, enum endpoint role, destination to)
{
	const struct callee *callee = &dialler->callees[to];

	if (callee->connected_until[role] == NEVER)
		return true;
	if (callee->question)
		take_answers(dialler);
	if (clock_coarse() < MAX(callee->connected_until[role], callee->reachable_until))
		return true;
	if (!callee->question)
		ask(dialler, to);
	return false;
}

void dialler_note(struct dialler *dialler, enum endpoint role, destination to, ssize_t result)
{
	struct callee *callee = &dialler->callees[to];
	int64_t *until = &callee->connected_until[role];

	if (!result)
		*until = NEVER;
	else if (result != -FI_EAGAIN)
		*until = callee->reachable_until = 0;
	else if (*until == NEVER)
		*until = clock_coarse() + REFUSALS_HARMLESS;
}

void dialler_doubt(struct dialler *dialler, enum endpoint role)
{
	for (size_t to = 0; dialler && to < dialler->room; to++)
		dialler->callees[to].connected_until[role] = 0;
}
