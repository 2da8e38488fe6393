#include "plugin/transport/ofi/resolver.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#include "plugin/transport/ofi/provider.h"
#include "plugin/util/clock.h"

/* An answer is old from when it was asked for. Refusals that end sooner are mere back-pressure. */
#define ANSWER_GOOD_FOR	  (500 * NS_PER_MS)
#define REFUSALS_HARMLESS (100 * NS_PER_MS)

/* Short, because the kernel can miss a quick reply to its ARP request until this time is up. */
enum { ASKING_MS = 100 };

struct remote {
	struct address address;
	struct rdma_cm_id *question; /* NULL when none is open */
	int64_t asked_at;
	int64_t reachable_until;
	int64_t connected_until[ENDPOINT_COUNT]; /* NEVER while its posts are accepted */
};

struct resolver {
	struct remote *remotes; /* by destination, which is an index into the address vector */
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

static bool find_functions(struct resolver *resolver, void *library)
{
	return FIND_FUNCTION(library, *resolver, rdma_create_event_channel) &&
	       FIND_FUNCTION(library, *resolver, rdma_destroy_event_channel) &&
	       FIND_FUNCTION(library, *resolver, rdma_create_id) &&
	       FIND_FUNCTION(library, *resolver, rdma_destroy_id) &&
	       FIND_FUNCTION(library, *resolver, rdma_resolve_addr) &&
	       FIND_FUNCTION(library, *resolver, rdma_get_cm_event) &&
	       FIND_FUNCTION(library, *resolver, rdma_ack_cm_event);
}

int resolver_open(const struct nic *nic, struct resolver **opened)
{
	void *library = FI_VERSION_LT(fi_version(), FI_VERSION(1, 21)) ? verbs_library(nic) : NULL;
	struct resolver resolver = {.source = ofi_nic(nic)->info->src_addr};

	*opened = NULL;
	if (!library || !find_functions(&resolver, library))
		return 0;
	resolver.answers = resolver.rdma_create_event_channel();
	if (!resolver.answers)
		return -errno;
	fcntl(resolver.answers->fd, F_SETFL, O_NONBLOCK);
	*opened = malloc(sizeof(resolver));
	if (!*opened) {
		resolver.rdma_destroy_event_channel(resolver.answers);
		return -FI_ENOMEM;
	}
	**opened = resolver;
	return 0;
}

static void drop_question(const struct resolver *resolver, struct remote *remote)
{
	if (remote->question)
		resolver->rdma_destroy_id(remote->question);
	remote->question = NULL;
}

void resolver_close(struct resolver *resolver)
{
	if (!resolver)
		return;
	for (size_t to = 0; to < resolver->room; to++)
		drop_question(resolver, &resolver->remotes[to]);
	resolver->rdma_destroy_event_channel(resolver->answers);
	free(resolver->remotes);
	free(resolver);
}

bool resolver_add(struct resolver *resolver, destination to, const struct address *address)
{
	if (!resolver)
		return true;
	if (to >= resolver->room) {
		size_t room = 2 * to + 16;
		struct remote *remotes = realloc(resolver->remotes, room * sizeof(*remotes));

		if (!remotes)
			return false;
		memset(remotes + resolver->room, 0, (room - resolver->room) * sizeof(*remotes));
		resolver->remotes = remotes;
		resolver->room = room;
	}
	resolver->remotes[to].address = *address;
	return true;
}

static void ask(struct resolver *resolver, destination to)
{
	struct remote *remote = &resolver->remotes[to];
	void *context = (void *)(uintptr_t)to; /* NOLINT(performance-no-int-to-ptr): remotes move */

	remote->asked_at = clock_coarse();
	if (resolver->rdma_create_id(resolver->answers, &remote->question, context, RDMA_PS_TCP))
		remote->question = NULL;
	else if (resolver->rdma_resolve_addr(remote->question, resolver->source,
					     (struct sockaddr *)remote->address.bytes, ASKING_MS))
		drop_question(resolver, remote);
}

static void take_answers(struct resolver *resolver)
{
	struct rdma_cm_event *event;

	while (!resolver->rdma_get_cm_event(resolver->answers, &event)) {
		struct remote *remote = &resolver->remotes[(uintptr_t)event->id->context];

		if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED)
			remote->reachable_until = remote->asked_at + ANSWER_GOOD_FOR;
		resolver->rdma_ack_cm_event(event);
		drop_question(resolver, remote);
	}
}

bool resolver_allows(struct resolver *resolver, enum endpoint role, destination to)
{
	const struct remote *remote = &resolver->remotes[to];

	if (remote->connected_until[role] == NEVER)
		return true;
	if (remote->question)
		take_answers(resolver);
	if (clock_coarse() < MAX(remote->connected_until[role], remote->reachable_until))
		return true;
	if (!remote->question)
		ask(resolver, to);
	return false;
}

void resolver_note(struct resolver *resolver, enum endpoint role, destination to, ssize_t result)
{
	struct remote *remote = &resolver->remotes[to];
	int64_t *until = &remote->connected_until[role];

	if (!result)
		*until = NEVER;
	else if (result != -FI_EAGAIN)
		*until = remote->reachable_until = 0;
	else if (*until == NEVER)
		*until = clock_coarse() + REFUSALS_HARMLESS;
}

void resolver_doubt(struct resolver *resolver, enum endpoint role)
{
	for (size_t to = 0; resolver && to < resolver->room; to++)
		resolver->remotes[to].connected_until[role] = 0;
}
