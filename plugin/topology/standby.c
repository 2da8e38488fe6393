#include "plugin/topology/standby.h"

#include "plugin/util/numbers.h"
#include "plugin/util/settings.h"

struct lenders {
	const struct device *devices;
	unsigned count;
};

/* Of two offers, the first of these in which they differ decides, and the lower wins. */
enum criterion {
	BY_DISTANCE,
	BY_LOANS_TO_BORROWER, /* from that device, since one card or GPU's load may cover its NICs
			       */
	BY_LOANS_OF_NIC,
	BY_LOANS_OF_DEVICE,
	BY_TURN, /* the devices after the borrower, round the host */
	CRITERION_COUNT,
};

struct offer {
	const struct rail_spec *rail; /* NULL for none */
	int rank[CRITERION_COUNT];
};

static bool is_among(const struct nic *nic, const struct rail_spec *rails, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (rails[i].nic == nic)
			return true;
	}
	return false;
}

static bool borrows(const struct device *device, const struct nic *nic)
{
	return is_among(nic, device->rails + device->rail_count, device->standby_count);
}

static bool serves_a_gpu(const struct device *device)
{
	return *device_anchor(device)->site.gpu;
}

/* NCCL may hand over any kind of buffer that the device has advertised. */
static bool takes_its_memory(const struct nic *nic, const struct device *device)
{
	return !(gpu_ptr_support(device_gpu_abilities(device)) & ~gpu_ptr_support(nic->gpu));
}

static bool shares_a_link_layer(const struct nic *nic, const struct device *device)
{
	for (unsigned i = 0; i < device->rail_count; i++) {
		const struct nic *own = device->rails[i].nic;

		if (own->roce == nic->roce && own->loopback == nic->loopback)
			return true;
	}
	return false;
}

static bool can_stand_by(const struct nic *nic, const struct device *device)
{
	return !nic->unfit && !is_among(nic, device->rails, device->rail_count) &&
	       shares_a_link_layer(nic, device) && takes_its_memory(nic, device);
}

/* Such a NIC is likely to be for storage or management, on another network. */
static bool is_last_resort(const struct rail_spec *rail, const struct device *device)
{
	if (*rail->site.gpu)
		return false;
	return serves_a_gpu(device) || is_far_slower(rail->nic, device_anchor(device)->nic);
}

static bool has_better_than_last_resorts(const struct device *device, struct lenders all)
{
	for (const struct device *lender = all.devices; lender < all.devices + all.count;
	     lender++) {
		for (unsigned i = 0; i < lender->rail_count; i++) {
			if (can_stand_by(lender->rails[i].nic, device) &&
			    !is_last_resort(&lender->rails[i], device))
				return true;
		}
	}
	return false;
}

static int nearness(const struct rail_spec *rail, const struct device *device)
{
	unsigned most = 0;

	for (unsigned i = 0; i < device->rail_count; i++)
		most = MAX(most, sites_nearness(&rail->site, &device->rails[i].site));
	return (int)most;
}

static int loans_of(const struct nic *nic, struct lenders all)
{
	int loans = 0;

	for (unsigned i = 0; i < all.count; i++)
		loans += borrows(&all.devices[i], nic);
	return loans;
}

/* The ranks that all of a lender's rails share. */
static struct offer rank_lender(const struct device *lender, const struct device *device,
				struct lenders all)
{
	unsigned last_part = (unsigned)(63 - __builtin_clzll(device->parts));
	struct offer offer = {.rank[BY_TURN] =
				      (int)((lender->index + all.count - last_part) % all.count)};

	for (unsigned i = 0; i < lender->rail_count; i++) {
		offer.rank[BY_LOANS_TO_BORROWER] += borrows(device, lender->rails[i].nic);
		offer.rank[BY_LOANS_OF_DEVICE] += loans_of(lender->rails[i].nic, all);
	}
	return offer;
}

static bool is_better(const struct offer *offer, const struct offer *best)
{
	for (unsigned by = 0; best->rail && by < CRITERION_COUNT; by++) {
		if (offer->rank[by] != best->rank[by])
			return offer->rank[by] < best->rank[by];
	}
	return !best->rail;
}

static void borrow_one(struct device *device, struct lenders all)
{
	bool choosy = has_better_than_last_resorts(device, all);
	struct offer best = {0};

	for (const struct device *lender = all.devices; lender < all.devices + all.count;
	     lender++) {
		struct offer offer = rank_lender(lender, device, all);

		for (unsigned i = 0; i < lender->rail_count; i++) {
			const struct rail_spec *rail = offer.rail = &lender->rails[i];

			if (!can_stand_by(rail->nic, device) || borrows(device, rail->nic) ||
			    (choosy && is_last_resort(rail, device)))
				continue;
			offer.rank[BY_DISTANCE] = -nearness(rail, device);
			offer.rank[BY_LOANS_OF_NIC] = loans_of(rail->nic, all);
			if (is_better(&offer, &best))
				best = offer;
		}
	}
	if (best.rail)
		device_add_standby(device, best.rail);
}

/* One NIC a round, so that the last device has as good a choice as the first. */
static void take_turns(struct device *devices, unsigned count, bool with_gpu)
{
	for (unsigned round = 0; round < STANDBYS_MAX; round++) {
		for (struct device *device = devices; device < devices + count; device++) {
			if (serves_a_gpu(device) == with_gpu)
				borrow_one(device, (struct lenders){devices, count});
		}
	}
}

static bool is_owned(const struct nic *nic, struct lenders all)
{
	for (unsigned i = 0; i < all.count; i++) {
		if (is_among(nic, all.devices[i].rails, all.devices[i].rail_count))
			return true;
	}
	return false;
}

/* Grouping makes a slow IP interface a standby, and no device's own. It outlasts all loans. */
static void add_unowned(struct device *device, const struct device *from, struct lenders all)
{
	for (unsigned i = 0; i < from->standby_count; i++) {
		const struct rail_spec *rail = &from->rails[from->rail_count + i];

		if (!is_owned(rail->nic, all) && !borrows(device, rail->nic))
			device_add_standby(device, rail);
	}
}

/* The GPUs' devices choose first, so that a host with one more storage NIC chooses the same. */
void standbys_choose(struct device *devices, unsigned count)
{
	struct lenders all = {devices, count};
	struct device unowned = {0};

	if (!settings.standby)
		return;
	for (unsigned i = 0; i < count; i++) {
		add_unowned(&unowned, &devices[i], all);
		devices[i].standby_count = 0;
	}
	take_turns(devices, count, true);
	take_turns(devices, count, false);
	for (unsigned i = 0; i < count; i++)
		add_unowned(&devices[i], &unowned, all);
}

void standbys_choose_for_merged(struct device *merged, const struct device *devices, unsigned count)
{
	const struct device *first = &devices[__builtin_ctzll(merged->parts)];
	struct lenders all = {devices, count};

	/* A lone device's second number must agree with a peer that uses the first. */
	if (merged->parts == first->parts) {
		standbys_copy(merged, first);
		return;
	}
	for (unsigned round = 0; settings.standby && round < STANDBYS_MAX; round++)
		borrow_one(merged, all);
	add_unowned(merged, first, all);
}

void standbys_copy(struct device *device, const struct device *from)
{
	for (unsigned i = 0; i < from->standby_count; i++)
		device_add_standby(device, &from->rails[from->rail_count + i]);
}
