/* makeVDevice, and what getProperties says of a NIC on PCI. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/integration/pair.h"

#define PCI_FUNCTION "/sys/devices/pci0000:00/0000:00:02.0/0000:17:00.1"

enum { REFUSED = -1 };

static const char *loopback_device;

/* It stands in for glibc's in the whole process, so that a test can put loopback on a bus. */
__attribute__((visibility("default"))) char *realpath(const char *name, char *resolved)
{
	char *(*real)(const char *, char *) = dlsym(RTLD_NEXT, "realpath");

	if (loopback_device && !resolved && strcmp(name, "/sys/class/net/lo/device") == 0)
		return strdup(loopback_device);
	return real(name, resolved);
}

static struct client open_on_pci(int abi, const char *rails)
{
	loopback_device = PCI_FUNCTION;
	setenv("RAILSCOPE_RAILS", rails, 1);
	return comm_open(abi);
}

static int merge(const struct client *comm, struct nccl_merge_v12 list)
{
	struct nccl_merge_v9 old = {.count = list.count};
	int merged = REFUSED;
	enum nccl_result result;

	memcpy(old.devices, list.devices, sizeof(old.devices));
	if (comm->abi == 9)
		result = ((const struct nccl_net_v9 *)comm->table)->merge_devices(&merged, &old);
	else if (comm->abi == 10)
		result = ((const struct nccl_net_v10 *)comm->table)->merge_devices(&merged, &old);
	else if (comm->abi == 11)
		result = ((const struct nccl_net_v11 *)comm->table)->merge_devices(&merged, &old);
	else
		result = ((const struct nccl_net_v12 *)comm->table)->merge_devices(&merged, &list);
	REQUIRE(result == (merged == REFUSED ? NCCL_INVALID_ARGUMENT : NCCL_OK), "result %d",
		result);
	return merged;
}

#define MERGE(comm, ...) \
	merge(comm, \
	      (struct nccl_merge_v12){sizeof((int[]){__VA_ARGS__}) / sizeof(int), {__VA_ARGS__}})

static int count_devices(const struct client *comm)
{
	int count = 0;

	OK(client_devices(comm, &count));
	return count;
}

static struct nccl_properties_v12 properties_of(const struct client *comm, int device)
{
	struct nccl_properties_v12 properties;

	OK(client_properties(comm, device, &properties));
	return properties;
}

static struct link link_on(int device)
{
	struct listener listener = listener_open(&receiver, device);
	struct link link = link_through(&sender, device, &listener);

	listener_close(&listener);
	return link;
}

static const char *const buses[][2] = {
	{PCI_FUNCTION, PCI_FUNCTION},
	{PCI_FUNCTION "/virtio2", PCI_FUNCTION},
	{"/sys/devices/platform/soc/1c30000.ethernet", NULL},
};

TEST_EACH(the_pci_path_is_that_of_a_pci_function_or_none, buses)
{
	loopback_device = buses[_i][0];

	struct client comm = comm_open(0);

	ck_assert_pstr_eq(properties_of(&comm, 0).pci_path, buses[_i][1]);
	comm_close(&comm);
}

TEST_RANGE(a_merged_device_is_counted_and_lists_its_parts, 9, NCCL_ABI_NEWEST + 1)
{
	struct client comm = open_on_pci(_i, "lo;lo;lo,lo");

	ck_assert_int_eq(MERGE(&comm, 0, 2), 3);
	ck_assert_int_eq(MERGE(&comm, 2, 0), 3);
	ck_assert_int_eq(count_devices(&comm), 4);

	struct nccl_properties_v12 merged = properties_of(&comm, 3);

	ck_assert_str_eq(merged.name, _i < 11 ? "lo+lo#2+lo#3" : "rs-lo+lo#2+lo#3");
	ck_assert_str_eq(merged.pci_path, PCI_FUNCTION);
	ck_assert_int_eq(merged.speed_mbps, 3L * properties_of(&comm, 0).speed_mbps);
	ck_assert_int_eq(merged.merge.count, 2);
	ck_assert(merged.merge.devices[0] == 0 && merged.merge.devices[1] == 2);
	for (int i = 0; i < 3; i++) {
		struct nccl_properties_v12 physical = properties_of(&comm, i);

		ck_assert(physical.merge.count == 1 && physical.merge.devices[0] == i);
		ck_assert_uint_ne(physical.guid, merged.guid);
	}
	comm_close(&comm);
}

/* Moves data until both rails of the merged device have carried some, and no other device has. */
static void expect_both_rails_to_carry(const struct link *link, int merged)
{
	unsigned carrying = 0;

	UNTIL (carrying == 3) {
		move_many(link, &mixed_traffic, 10);

		const struct state_file *file = state_read();

		for (uint32_t i = 0; i < file->header.rail_slot_count; i++) {
			const struct state_rail_slot *slot = &file->rail_slots[i];

			ck_assert_int_eq(file->rails[slot->rail].device, merged);
			carrying |= (slot->counters.sent_bytes ? 1U : 0) << slot->rail;
		}
	}
}

TEST_RANGE(data_flows_over_every_rail_of_a_merged_device, 9, NCCL_ABI_NEWEST + 1)
{
	sender = open_on_pci(_i, "lo;lo");
	receiver = comm_open(_i);

	int merged = MERGE(&sender, 0, 1);
	struct link link = link_on(merged);

	expect_both_rails_to_carry(&link, merged);
	pair_close(&link);
}

/* NCCL 2.27 to 2.30.4 offer the parts to every communicator but the first. */
TEST_RANGE(a_connection_on_a_part_has_every_rail_of_the_merged_device, 10, NCCL_ABI_NEWEST + 1)
{
	sender = open_on_pci(_i, "lo;lo");

	int merged = MERGE(&sender, 0, 1);

	receiver = comm_open(_i);
	/* 2.28.3 counts anew for each communicator, and takes the merged device for physical. */
	ck_assert_int_eq(MERGE(&receiver, 0, 1, merged), REFUSED);

	struct listener listener = listener_open(&receiver, 1);
	struct link link = link_through(&sender, 0, &listener);

	listener_close(&listener);
	expect_both_rails_to_carry(&link, merged);
	pair_close(&link);
}

TEST(a_connect_on_a_part_survives_a_merge_under_way)
{
	sender = open_on_pci(0, "lo;lo");
	receiver = comm_open(0);

	struct listener listener = listener_open(&receiver, 0);
	void *tx = NULL, *rx = NULL;

	OK(client_connect(&sender, 0, listener.handle, &tx));
	ck_assert(!tx && MERGE(&sender, 0, 1) == 2);
	UNTIL (tx &&rx) {
		if (!tx)
			OK(client_connect(&sender, 0, listener.handle, &tx));
		if (!rx)
			OK(client_accept(&receiver, listener.listener, &rx));
	}
	ck_assert_uint_eq(state_read()->header.rail_count, 1);
	comm_close(&sender);
	comm_close(&receiver);
}

static struct text names_of(const struct client *comm)
{
	struct text names = {""};

	for (int i = 0; i < count_devices(comm); i++)
		names = text_format("%s%s%s", names.s, i ? " " : "", properties_of(comm, i).name);
	return names;
}

static const struct naming {
	int abi;
	const char *rails, *force_merge, *bootstrap, *names;
} namings[] = {
	{10, "lo;lo,lo", "", "", "lo lo#1+lo#2"},
	{11, "lo;lo,lo", "", "", "rs-lo rs-lo#1+lo#2"},
	{12, "lo;lo,lo", "", "", "rs-lo rs-lo#1+lo#2"},
	/* NCCL's settings find a device by either spelling, in every release. */
	{11, "lo;lo;lo", "lo:1,lo#2", "", "lo rs-lo#1 lo#2"},
	{9, "lo;lo;lo", "rs-lo,rs-lo#2", "", "rs-lo lo#1 rs-lo#2"},
	{11, "lo;lo;lo", "", "lo#", "rs-lo lo#1 lo#2"},
	{11, "lo;lo;lo", "", "^=lo", "lo rs-lo#1 rs-lo#2"},
	{10, "lo;lo", "", "=rs-lo#1", "lo rs-lo#1"},
	/* Rails that are to be merged leave their groups, unless the whole group is named. */
	{11, "lo,lo", "lo,lo#1", "", "lo lo#1"},
	{11, "lo,lo,lo;lo,lo", "rs-lo#1,rs-lo#3", "", "rs-lo+lo#2 rs-lo#4 rs-lo#1 rs-lo#3"},
	{11, "lo,lo;lo,lo", "lo,lo#2;lo#1,lo#3", "", "lo lo#2 lo#1 lo#3"},
	{11, "lo,lo;lo", "lo+lo#1,lo#2", "", "lo+lo#1 lo#2"},
	{8, "lo,lo", "lo,lo#1", "", "lo+lo#1"},
};

TEST_EACH(a_devices_name_suits_the_release_and_nccls_settings, namings)
{
	const struct naming *naming = &namings[_i];

	setenv("NCCL_NET_FORCE_MERGE", naming->force_merge, 1);
	setenv("NCCL_OOB_NET_IFNAME", naming->bootstrap, 1);
	setenv("NCCL_OOB_NET_ENABLE", "1", 1);

	struct client comm = open_on_pci(naming->abi, naming->rails);
	struct text names = names_of(&comm);

	ck_assert_str_eq(names.s, naming->names);
	comm_close(&comm);
}

TEST(a_forced_merge_of_grouped_rails_joins_them_again)
{
	setenv("NCCL_NET_FORCE_MERGE", "lo,lo#1", 1);
	sender = open_on_pci(11, "lo,lo");
	receiver = comm_open(11);
	ck_assert_int_eq(MERGE(&sender, 0, 1), 2);
	ck_assert_str_eq(properties_of(&sender, 2).name, "rs-lo+lo#1");

	struct link link = link_on(2);

	expect_both_rails_to_carry(&link, 2);
	ck_assert_str_eq(state_read()->rails[1].name, "lo#1");
	pair_close(&link);
}

static const struct nccl_merge_v12 refused[] = {
	{2, {1, 2}}, /* nine rails */
	{2, {0, 0}}, {2, {0, 3}}, {2, {0, 99}}, {2, {-1, 0}}, {0, {0}}, {-1, {0}}, {9, {0}},
};

TEST_EACH(a_refused_merge_changes_nothing, refused)
{
	struct client comm = open_on_pci(12, "lo;lo,lo;lo,lo,lo,lo,lo,lo,lo");

	ck_assert_int_eq(MERGE(&comm, 0, 2), 3); /* eight rails */
	ck_assert_int_eq(merge(&comm, refused[_i]), REFUSED);
	ck_assert_int_eq(count_devices(&comm), 4);
	NOT_WARNED();
	comm_close(&comm);
}

/* NCCL 2.24 to 2.26 ask for each lone device too, and use no physical one once any is merged. */
TEST(lone_devices_get_a_second_number_only_beside_a_merged_one)
{
	struct client comm = open_on_pci(9, "lo;lo;lo;lo");

	ck_assert_int_eq(MERGE(&comm, 0), 0);
	ck_assert_int_eq(count_devices(&comm), 4);
	ck_assert_int_eq(MERGE(&comm, 1, 2), 5);
	ck_assert_int_eq(MERGE(&comm, 3), 6);
	ck_assert_int_eq(count_devices(&comm), 7);
	ck_assert_str_eq(properties_of(&comm, 4).name, "lo");
	ck_assert_str_eq(properties_of(&comm, 6).name, "lo#3");
	ck_assert_int_eq(properties_of(&comm, 6).merge.devices[0], 3);
	comm_close(&comm);
}

/* With NCCL_NET_PLUGIN_REF_COUNT=1, NCCL remembers the numbers; without, it starts afresh. */
TEST_RANGE(merged_devices_outlast_the_last_finalize_uncounted, 0, 2)
{
	struct client first = open_on_pci(0, "lo;lo");

	ck_assert_int_eq(MERGE(&first, 0, 1), 2);
	OK(client_finalize(&first));
	/* Already, since the next init reloads nothing while an ended communicator still delivers.
	 */
	ck_assert_int_eq(count_devices(&first), 2);
	client_unload(&first);
	sender = comm_open(0);
	receiver = comm_open(0);
	if (_i) {
		ck_assert_int_eq(count_devices(&sender), 2);
		ck_assert_int_eq(MERGE(&sender, 0, 1), 2);
		ck_assert_int_eq(count_devices(&sender), 3);
	}

	struct link link = link_on(2);

	move_one(&link, MiB);
	pair_close(&link);
}

/* With NCCL_NET_PLUGIN_REF_COUNT=1, NCCL asks for every number that it once counted. */
TEST(the_numbers_of_lost_devices_stand_for_those_that_are_left)
{
	struct client first = open_on_pci(11, "lo;lo;lo");
	struct nccl_properties_v12 properties;

	ck_assert_int_eq(MERGE(&first, 0, 1), 3);
	comm_close(&first);
	sender = open_on_pci(11, "lo;lo");
	receiver = comm_open(11);
	ck_assert_int_eq(count_devices(&sender), 2);
	ck_assert_str_eq(properties_of(&sender, 2).name, "rs-lo");
	ck_assert_str_eq(properties_of(&sender, 3).name, "rs-lo#1");
	GIVES(NCCL_INVALID_ARGUMENT, client_properties(&sender, 4, &properties));
	WARNED_ONCE("no device 4");

	struct link link = link_on(2);

	move_one(&link, MiB);
	pair_close(&link);
}

enum { PHYSICAL = 12, DEVICE_LIMIT = 64, THREADS = 4 };

/* There are more pairs than there is room for. */
static void *merge_every_pair(void *unused)
{
	struct client comm = comm_open(0);

	for (int a = 0; a < PHYSICAL; a++) {
		for (int b = 0; b < a; b++) {
			int merged = MERGE(&comm, a, b), count = count_devices(&comm);
			struct nccl_merge_v12 parts =
				properties_of(&comm, merged == REFUSED ? count - 1 : merged).merge;

			REQUIRE(merged < count && parts.count == 2, "device %d of %d", merged,
				count);
			REQUIRE(merged == REFUSED ? count == DEVICE_LIMIT
						  : parts.devices[0] == b && parts.devices[1] == a,
				"merging %d and %d gave %d", a, b, merged);
		}
	}
	comm_close(&comm);
	return unused;
}

TEST(threads_merge_at_once_while_data_flows)
{
	pthread_t threads[THREADS];

	sender = open_on_pci(0, "lo;lo;lo;lo;lo;lo;lo;lo;lo;lo;lo;lo");
	receiver = comm_open(0);

	struct link link = link_on(0);

	for (int i = 0; i < THREADS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, merge_every_pair, NULL), 0);
	move_many(&link, &mixed_traffic, 10);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	ck_assert_int_eq(count_devices(&sender), DEVICE_LIMIT);
	for (int i = 0; i < DEVICE_LIMIT; i++) {
		for (int j = 0; j < i; j++)
			REQUIRE(strcmp(properties_of(&sender, i).name,
				       properties_of(&sender, j).name),
				"devices %d and %d have one name", i, j);
	}
	pair_close(&link);
}
