/* A target admits one peer's writes for one epoch. Only that peer is told its random id. */
#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "order.h"
#include "plugin/transport/verbs/iface.h"
#include "plugin/util/random.h"

static int compare_ids(const void *left, const void *right)
{
	return ORDER(*(const uint32_t *)left, *(const uint32_t *)right);
}

struct target *target_find(struct verbs_iface *iface, uint32_t id)
{
	struct target **found = tfind(&id, &iface->targets_by_id, compare_ids);

	return found ? *found : NULL;
}

int target_open(struct verbs_iface *iface, uint32_t *id)
{
	struct target *target = malloc(sizeof(*target));

	if (!target)
		return ENOMEM;
	do
		*id = (uint32_t)random_id();
	while (!*id || target_find(iface, *id));
	target->id = *id;
	list_init(&target->inbound);
	if (tsearch(target, &iface->targets_by_id, compare_ids))
		return 0;
	free(target);
	return ENOMEM;
}

void target_close(struct verbs_iface *iface, struct target *target)
{
	list_for_each (connection, &target->inbound, struct connection, link)
		connection_retire(iface, connection);
	tdelete(target, &iface->targets_by_id, compare_ids);
	free(target);
}
