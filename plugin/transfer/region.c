#include "plugin/transfer/region.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_regions(const void *left, const void *right)
{
	const struct region *a = left, *b = right;

	if (a->base != b->base)
		return COMPARE((uintptr_t)a->base, (uintptr_t)b->base);
	return a->size != b->size ? COMPARE(a->size, b->size) : COMPARE(a->writable, b->writable);
}

static void free_region(struct hub *hub, struct region *region)
{
	for_each_rail (rail, &hub->station)
		lane_deregister(&region->rails[rail->index]);
	free(region);
}

static bool register_on_rails(struct hub *hub, struct region *region)
{
	for_each_rail (rail, &hub->station) {
		int error = rail->lane && region->size
				    ? lane_register(rail->lane, region->base, region->size,
						    region->writable, &region->rails[rail->index])
				    : 0;

		if (error) {
			log_warn("cannot register %zu bytes on rail %s, with %" PRIu64
				 " registered "
				 "by this communicator: %s. Check the limit on locked memory "
				 "(ulimit -l).",
				 region->size, rail->spec->label, hub->counters->registered_bytes,
				 lane_error_text(error));
			return false;
		}
	}
	return true;
}

static struct region *find_or_add_region(struct hub *hub, const struct region *wanted)
{
	struct region **found = tfind(wanted, &hub->regions, compare_regions);

	if (found)
		return *found;

	struct region *region =
		calloc(1, sizeof(*region) + hub->station.rail_count * sizeof(region->rails[0]));

	if (!region) {
		log_warn("cannot register memory: out of memory");
		return NULL;
	}
	*region = *wanted;
	region->number = ++hub->region_count;
	if (!register_on_rails(hub, region) || !tsearch(region, &hub->regions, compare_regions)) {
		free_region(hub, region);
		return NULL;
	}
	hub->counters->registered_bytes += region->size;
	return region;
}

enum nccl_result registration_create(struct conn *conn, void *base, size_t size,
				     struct registration **created)
{
	struct region wanted = {base, size, .writable = conn->direction == DIRECTION_RECV};
	struct registration *registration = malloc(sizeof(*registration));
	struct region *region = registration ? find_or_add_region(conn->hub, &wanted) : NULL;

	if (!region) {
		free(registration);
		return NCCL_SYSTEM_ERROR;
	}
	region->references++;
	*registration = (struct registration){.conn = conn, .region = region};
	list_append(&conn->registrations, &registration->link);
	*created = registration;
	return NCCL_OK;
}

void registration_free(struct registration *registration)
{
	struct hub *hub = registration->conn->hub;
	struct region *region = registration->region;

	if (registration->uses)
		conn_fail(registration->conn, FAILURE_ABORTED,
			  "memory was deregistered under a pending request");
	/* Closing a registration does not stop a write that has begun. Only the fence does. */
	station_settle(&hub->station);

	list_remove(&registration->link);
	free(registration);
	if (--region->references)
		return;
	hub->counters->registered_bytes -= region->size;
	tdelete(region, &hub->regions, compare_regions);
	free_region(hub, region);
}

bool registration_covers(const struct registration *registration, const struct conn *conn,
			 const void *data, size_t size)
{
	if (registration && registration->conn == conn) {
		const struct region *region = registration->region;
		size_t offset = (uintptr_t)data - (uintptr_t)region->base;

		if (offset <= region->size && size <= region->size - offset)
			return true;
	}
	log_warn("a buffer of %zu bytes does not lie in the registered memory that came with it. "
		 "Register it on this connection with regMr first.",
		 size);
	return false;
}
