/* The tables, the devices that they describe, and the life of a communicator. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "tests/integration/pair.h"

TEST_ABIS(every_version_moves_data)
{
	use_fabric(_i % 2 ? ONE_RAIL : FOUR_RAILS);

	struct link link = pair_open(_i);

	ck_assert_str_eq(sender.name, "Railscope");
	move_many(&link, &mixed_traffic, 30);
	ck_assert_int_eq(state_read()->header.abi_version, _i);
	pair_close(&link);
}

/* The client fills the properties with 0xa5, which every one of these checks would refuse. */
TEST_ABIS(every_property_is_set)
{
	struct client comm = comm_open(_i);
	struct nccl_properties_v12 device;

	OK(client_properties(&comm, 0, &device));
	ck_assert_ptr_nonnull(strstr(device.name, "lo"));
	ck_assert_ptr_null(device.pci_path);
	ck_assert_uint_ne(device.guid, UINT64_C(0xa5a5a5a5a5a5a5a5));
	ck_assert_int_eq(device.ptr_support, NCCL_MEMORY_HOST);
	ck_assert_int_gt(device.speed_mbps, 0);
	ck_assert_int_ge(device.port, 0);
	ck_assert(device.latency_us >= 0);
	ck_assert_int_ge(device.max_comms, 1024);
	ck_assert_int_eq(device.max_recvs, GROUP);
	ck_assert_int_eq(device.offload_type, 0);
	ck_assert_int_eq(device.offload_version, 0);
	ck_assert_uint_le((unsigned)device.registration_is_global, 1);
	ck_assert_int_eq(device.force_flush, 0);
	if (_i >= 9) {
		ck_assert_int_eq(device.merge.count, 1);
		ck_assert_int_eq(device.merge.devices[0], 0);
		ck_assert(device.max_p2p_bytes >= GiB && device.max_p2p_bytes <= 1024UL * GiB);
		ck_assert(device.max_coll_bytes >= GiB && device.max_coll_bytes <= 1024UL * GiB);
	}
	if (_i >= 11)
		ck_assert_int_ge(device.max_multi_request, 1);
	ck_assert_int_ge(device.rail_id, -1);
	ck_assert_int_ge(device.plane_id, -1);
	comm_close(&comm);
}

TEST(devices_have_distinct_names_and_the_speed_of_all_their_rails)
{
	setenv("RAILSCOPE_RAILS", "lo;lo;lo,lo", 1);

	struct client comm = comm_open(0);
	struct nccl_properties_v12 devices[3];
	int count = 0;

	OK(client_devices(&comm, &count));
	ck_assert_int_eq(count, 3);
	for (int i = 0; i < 3; i++)
		OK(client_properties(&comm, i, &devices[i]));
	for (int i = 0; i < 3; i++)
		ck_assert_str_ne(devices[i].name, devices[(i + 1) % 3].name);
	ck_assert_int_eq(devices[2].speed_mbps, 2 * (intmax_t)devices[0].speed_mbps);
	comm_close(&comm);
}

/* NCCL's init would break on the merged device. */
TEST(devices_without_a_pci_path_are_not_merged)
{
	setenv("RAILSCOPE_RAILS", "lo;lo", 1);

	struct client comm = comm_open(12);
	const struct nccl_net_v12 *table = comm.table;
	struct nccl_merge_v12 both = {.count = 2, .devices = {0, 1}};
	int merged = -1;
	int count = 0;

	if (table->merge_devices)
		ck_assert_int_ne(table->merge_devices(&merged, &both), NCCL_OK);
	OK(client_devices(&comm, &count));
	ck_assert_int_eq(count, 2);
	comm_close(&comm);
}

static const char *const device_shapes[] = {"lo;lo", "lo;lo,lo,lo", "lo,lo,lo;lo",
					    "lo,lo,lo,lo,lo,lo,lo,lo;lo,lo,lo,lo,lo,lo,lo,lo"};

TEST_EACH(device_0_connects_to_device_1_whatever_their_sizes, device_shapes)
{
	setenv("RAILSCOPE_RAILS", device_shapes[_i], 1);
	sender = comm_open(0);
	receiver = comm_open(0);

	struct listener listener = listener_open(&receiver, 1);
	struct link link = link_through(&sender, 0, &listener);

	listener_close(&listener);
	move_many(&link, &mixed_traffic, 30);
	pair_close(&link);
}

TEST(finalize_of_nothing_follows_a_failed_init)
{
	struct client comm = plugin_load(11);

	setenv("RAILSCOPE_RAILS", "absent0", 1);
	ck_assert_int_ne(client_init(&comm, COMM_ID, log_to_memory), NCCL_OK);
	comm.context = NULL;
	comm_close(&comm);
	WARNED_ONCE("absent0");

	use_fabric(ONE_RAIL);

	struct link link = pair_open(11);

	move_one(&link, MiB);
	pair_close(&link);
}

TEST(the_plugin_works_again_after_the_last_finalize_and_dlclose)
{
	for (int round = 0; round < 3; round++) {
		struct link link = pair_open(0);

		move_one(&link, MiB);
		pair_close(&link);
		sleep_ms(5); /* for a thread to crash in, if its code is gone */
	}
	ck_assert_uint_eq(RAIL_TOTAL(sent_bytes), 3 * (size_t)MiB);
	UNTIL (!state_read()->header.live_comms)
		sleep_ms(5);
}

TEST(the_profiler_hook_names_a_communicator_and_asks_for_no_event_that_makes_nccl_work)
{
	struct client comm = comm_open(11);
	const struct nccl_profiler_v5 *profiler = dlsym(comm.library, "ncclProfiler_v5");
	const struct state_comm_slot *slot = &state_read()->comm_slots[0];
	void *context = NULL;
	int events = -1;

	ck_assert_int_eq(slot->rank, RANK_UNKNOWN);
	OK(profiler->init(&context, COMM_ID, &events, "tensor", 2, 16, 5, log_to_memory));
	ck_assert(events & NCCL_EVENT_COLLECTIVE && !(events & NCCL_EVENT_KERNEL));
	UNTIL (state_read()->comm_slots[0].rank == 5)
		;
	ck_assert_uint_eq(slot->id, COMM_ID);
	ck_assert_str_eq(slot->name, "tensor");
	ck_assert_int_eq(slot->size, 16);
	OK(profiler->finalize(context));

	/* Most communicators have no name. */
	OK(profiler->init(&context, COMM_ID + 1, &events, NULL, 1, 2, 0, log_to_memory));
	OK(profiler->finalize(context));
	comm_close(&comm);
}
