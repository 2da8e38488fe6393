/* InfiniBand and RoCE ports: how they are found, and what NCCL's settings and events do to them. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/topology/route.h"
#include "plugin/transport/ib_settings.h"
#include "tests/support/suite.h"
#include "tests/unit/hca.h"

enum { IB = IBV_LINK_LAYER_INFINIBAND, ROCE = IBV_LINK_LAYER_ETHERNET };

#define ASSERT_HAS(text, part) ck_assert_msg(strstr(text, part), "no '%s' in '%s'", part, text)

/* "NAME=value" between spaces, each without its NCCL_IB_. */
static void set(const char *entries)
{
	for (; *entries; entries += strspn(entries, " ")) {
		int name = (int)strcspn(entries, "="), length = (int)strcspn(entries, " ");
		struct line variable = {0}, value = {0};

		line_add(&variable, "NCCL_IB_%.*s", name, entries);
		line_add(&value, "%.*s", length - name - 1, entries + name + 1);
		setenv(variable.s, value.s, 1);
		entries += length;
	}
}

static struct nic *rail_with(uint8_t link_layer, const char *entries)
{
	hca_plug_in(link_layer);
	set(entries);
	return hca_rail();
}

static void poll_events(struct nic *nic)
{
	nic_list_poll(&(struct nic_list){.nics = nic, .count = 1});
	ck_assert_int_eq(hca.unacknowledged, 0);
}

#define FULL_TABLE \
	"1=fe80::1 2=fe80::1 1=10.0.0.1 2=10.0.0.1 1=fd00::1 2=fd00::1 1=10.9.0.1 2=10.9.0.1"

static const struct {
	uint8_t link_layer;
	const char *gids, *settings;
	int index;
	const char *address;
} choices[] = {
	{ROCE, FULL_TABLE, "", 3, "10.0.0.1"},
	{ROCE, FULL_TABLE, "ROCE_VERSION_NUM=1", 2, "10.0.0.1"},
	{ROCE, FULL_TABLE, "ADDR_FAMILY=AF_INET6", 5, "fd00::1"},
	{ROCE, FULL_TABLE, "ADDR_RANGE=10.8.0.0/15", 7, "10.9.0.1"},
	{ROCE, FULL_TABLE, "ADDR_RANGE=10.8.0.0/16", 0, "fe80::1"},
	{ROCE, FULL_TABLE, "ADDR_FAMILY=AF_INET6 ADDR_RANGE=fd00::/64", 5, "fd00::1"},
	{ROCE, FULL_TABLE, "GID_INDEX=1 ADDR_RANGE=10.9.0.0/16", 1, "fe80::1"},
	{ROCE, FULL_TABLE, "GID_INDEX=-1", 3, "10.0.0.1"},
	{ROCE, "1=fe80::1 2=fe80::1", "", 0, "fe80::1"},
	{ROCE, "1=fe80::1 1=10.0.0.1", "", 1, "10.0.0.1"},
	{ROCE, "- - - - 1=fe80::2 2=fe80::2", "", 4, "fe80::2"},
	{ROCE, "- - - - 1=fe80::2 2=fe80::2 1=10.0.0.2 2=10.0.0.2", "", 7, "10.0.0.2"},
	{IB, "1=fe80::1 1=fe80::", "GID_INDEX=3", 0, "LID 1"},
	{IB, "1=fe80::1 1=fec0:0:77:2::1", "", 1, "LID 1"},
};

TEST_EACH(the_gid_is_the_one_that_nccl_would_choose, choices)
{
	hca_plug_in(choices[_i].link_layer);
	hca_set_gids(choices[_i].gids);
	set(choices[_i].settings);

	const struct nic *nic = hca_rail();

	ck_assert_int_eq(port_state(nic).gid_index, choices[_i].index);
	ck_assert_str_eq(nic->address, choices[_i].address);
	ck_assert_str_eq(hca.warnings, "");
}

static const struct {
	const char *gids, *settings, *error;
} refusals[] = {
	{"-", "", "rail hca0: the RoCE port has no GID"},
	{"1=fe80::1", "GID_INDEX=3", "NCCL_IB_GID_INDEX=3 names no GID"},
	{"1=fe80::1", "GID_INDEX=200", "NCCL_IB_GID_INDEX=200 names no GID"},
	{"1=fe80::1", "PKEY=0x8005", "the index, and not the value"},
	{"1=fe80::1", "HCA=hca0:2", "NCCL_IB_HCA=hca0:2 leaves no rail"},
	{"1=fe80::1", "DISABLE=1", "with NCCL_IB_DISABLE set"},
};

TEST_EACH(a_port_that_cannot_be_used_says_why, refusals)
{
	hca_plug_in(ROCE);
	hca_set_gids(refusals[_i].gids);
	set(refusals[_i].settings);

	const struct catalog *catalog = hca_load();

	ck_assert_ptr_null(catalog->provider);
	ASSERT_HAS(catalog->error.s, refusals[_i].error);
}

TEST(each_active_port_is_a_rail_and_only_those_in_use_stay_open)
{
	hca_plug_in(IB);
	hca.ports[2].state = IBV_PORT_ACTIVE;
	ck_assert_str_eq(hca_rail()->name, "hca0");
	ck_assert_int_eq(hca.open_contexts, 2);
	set("HCA=^=hca0:1");
	ck_assert_str_eq(hca_rail()->name, "hca0:2");
	ck_assert_int_eq(hca.open_contexts, 1);
	setenv("RAILSCOPE_RAILS", "hca0:1", 1);
	ck_assert_str_eq(hca_rail()->name, "hca0");
	hca.ports[1].state = IBV_PORT_DOWN;
	setenv("RAILSCOPE_RAILS", "hca0", 1);
	ck_assert_int_eq(verbs_nic(hca_rail())->port, 2);
}

static const struct {
	const char *variable, *value, *devices;
} namings[] = {
	{"RAILSCOPE_RAILS", "hca0,hca0:2", "hca0+hca0:2"},
	{"RAILSCOPE_RAILS", "hca0;hca0:2", "hca0 hca0:2"},
	{"RAILSCOPE_RAILS", "hca0", "hca0"},
	{"NCCL_IB_HCA", "=hca0:1,hca0:2", "hca0 hca0:2"},
	{"NCCL_IB_HCA", "hca0:1,hca0:2", "hca0 hca0:2"},
	{"NCCL_IB_HCA", "hca:1,hca:2", "hca0"},
	{"NCCL_IB_HCA", "=hca0", "hca0"},
	{"NCCL_IB_HCA", "^hca1", "hca0"},
	{"NCCL_IB_HCA", "", "hca0"},
};

TEST_EACH(a_port_that_is_down_is_kept_if_it_is_named, namings)
{
	bool kept = strchr(namings[_i].devices, ':');
	struct line names = {0};

	hca_plug_in(IB);
	setenv(namings[_i].variable, namings[_i].value, 1);

	const struct catalog *catalog = hca_load();

	for (unsigned i = 0; i < catalog->device_count; i++)
		line_add(&names, "%s%s", i ? " " : "", catalog->devices[i].name);
	ck_assert_str_eq(names.s, namings[_i].devices);
	ck_assert_int_eq(hca.open_contexts, 1 + kept);
	ck_assert_int_eq(!!strstr(hca.warnings, "rail hca0:2 is down"), kept);
}

static const struct {
	const char *rails, *standby, *outlook;
} outlooks[] = {
	{"hca0;hca0:2", "on", "Device 1 runs on its standbys (hca0) until"},
	{"hca0,hca0:2", "on", "Device 0 runs on hca0, with no standby until"},
	{"hca0;hca0:2", "off", "no standby (RAILSCOPE_STANDBY is off), so it cannot be used"},
};

TEST_EACH(a_process_warns_once_of_a_port_that_is_down, outlooks)
{
	hca_plug_in(ROCE);
	setenv("RAILSCOPE_RAILS", outlooks[_i].rails, 1);
	setenv("RAILSCOPE_STANDBY", outlooks[_i].standby, 1);
	hca_rail();
	ASSERT_HAS(hca.warnings, outlooks[_i].outlook);
	*hca.warnings = '\0';
	hca_rail();
	ck_assert_str_eq(hca.warnings, "");
}

TEST(a_port_that_is_down_is_left_out_where_it_would_have_no_standby)
{
	hca_plug_in(IB);
	set("HCA==hca0:1,hca0:2");
	setenv("RAILSCOPE_STANDBY", "off", 1);
	ck_assert_uint_eq(hca_load()->device_count, 1);
	unsetenv("RAILSCOPE_STANDBY");
	hca.ports[2].link_layer = ROCE;
	ck_assert_uint_eq(hca_load()->device_count, 1);
}

TEST(init_fails_if_every_named_rail_is_down)
{
	hca_plug_in(IB);
	setenv("RAILSCOPE_RAILS", "hca0:2", 1);

	const struct catalog *catalog = hca_load();

	ck_assert_ptr_null(catalog->provider);
	ASSERT_HAS(catalog->error.s, "every rail is down (hca0:2)");
}

TEST(a_port_that_was_down_at_the_start_comes_up_quietly)
{
	hca_plug_in(IB);
	setenv("RAILSCOPE_RAILS", "hca0:2,hca0", 1);

	struct nic *nic = hca_rail();

	*hca.warnings = '\0';
	poll_events(nic);
	ck_assert(nic->down && !port_state(nic).active);
	hca.ports[2].state = IBV_PORT_ACTIVE;
	hca_raise(IBV_EVENT_PORT_ACTIVE, 2);
	poll_events(nic);
	ck_assert(!nic->down && port_state(nic).address.lid == 2);
	ck_assert(!nic->link_losses && !nic->address_changes && !*hca.warnings);
	hca.ports[2].state = IBV_PORT_DOWN;
	hca_raise(IBV_EVENT_PORT_ERR, 2);
	poll_events(nic);
	ck_assert(nic->down);
}

TEST(verbs_is_chosen_and_declined_by_its_names)
{
	hca_plug_in(IB);
	set("DISABLE=1");
	setenv("RAILSCOPE_PROVIDER", "verbs;ofi_rxm", 1);
	ck_assert_str_eq(hca_rail()->provider->name, "verbs");
	hca.device.transport_type = IBV_TRANSPORT_IWARP;
	ck_assert_ptr_null(hca_load()->provider);
	hca.device.transport_type = IBV_TRANSPORT_IB;
	setenv("FI_PROVIDER", "tcp", 1);
	ck_assert_ptr_null(hca_load()->provider);
	ck_assert_int_eq(hca.open_contexts, 0);
}

TEST(a_child_leaves_the_contexts_of_its_parent_open)
{
	int status;

	rail_with(IB, "");
	if (fork() == 0) {
		hca_load();
		_exit(hca.open_contexts);
	}
	wait(&status);
	ck_assert_int_eq(WEXITSTATUS(status), 2);
}

TEST(settings_have_the_defaults_of_nccl_and_reach_the_port)
{
	const struct verbs_nic *port = verbs_nic(rail_with(IB, ""));

	ck_assert(port->relaxed_ordering && port->adaptive_routing);
	ck_assert(port->timeout == 20 && port->retry_count == 7);
	ck_assert(port->adaptive_routing_threshold == 8192 && port->queue_pairs_per_path == 1);
	hca.ports[1].link_layer = ROCE;
	ck_assert(!verbs_nic(hca_rail())->adaptive_routing);
	set("PCI_RELAXED_ORDERING=0 ADAPTIVE_ROUTING=1 TIMEOUT=32 RETRY_CNT=0 AR_THRESHOLD=0x100 "
	    "QPS_PER_CONNECTION=4 PKEY=1");
	port = verbs_nic(hca_rail());
	ck_assert(!port->relaxed_ordering && port->adaptive_routing);
	ck_assert(port->timeout == 0 && port->retry_count == 0);
	ck_assert(port->adaptive_routing_threshold == 256 && port->queue_pairs_per_path == 4);
	ck_assert(port->state.pkey_index == 1 && port->state.address.pkey == 0x8005);
	ck_assert_str_eq(hca.warnings, "");
}

static const struct {
	const char *setting, *warning;
} mistakes[] = {
	{"RETRY_CNT=13", "from 0 to 7. Using the default, 7."},
	{"TIMEOUT=22s", "NCCL_IB_TIMEOUT=22s is not understood"},
	{"TC=256", "from 0 to 255. Using the default, unset."},
	{"SL=-2", "from 0 to 15"},
	{"QPS_PER_CONNECTION=0", "from 1 to 128"},
	{"GID_INDEX=99999999999999999999", "from 0 to 255"},
	{"ADDR_FAMILY=ipv6", "AF_INET or AF_INET6"},
	{"ADDR_RANGE=10.0.0.0", "such as 10.1.0.0/16"},
	{"ADDR_RANGE=10.0.0.0/33", "such as 10.1.0.0/16"},
	{"ADDR_RANGE=fd00::/8", "NCCL_IB_ADDR_FAMILY's family"},
	{"HCA=hca0,hca1:one", "matches nothing"},
};

TEST_EACH(a_malformed_setting_warns_and_leaves_the_default, mistakes)
{
	rail_with(ROCE, "");

	struct ib_settings defaults = ib_settings;

	set(mistakes[_i].setting);
	hca_rail();
	ASSERT_HAS(hca.warnings, mistakes[_i].warning);
	ck_assert_mem_eq(&ib_settings, &defaults, sizeof(defaults));
}

TEST(a_setting_without_effect_has_its_reason)
{
	struct ib_use roce = {.roce = true}, infiniband = {.infiniband = true};

	ib_settings_load();
	ck_assert_ptr_null(ib_setting_why_idle("NCCL_IB_ADDR_RANGE", roce));
	ck_assert_ptr_null(ib_setting_why_idle("NCCL_IB_SL", infiniband));
	ASSERT_HAS(ib_setting_why_idle("NCCL_IB_TC", infiniband), "for RoCE");
	ASSERT_HAS(ib_setting_why_idle("NCCL_IB_SL", (struct ib_use){0}), "no rail");
	ASSERT_HAS(ib_setting_why_idle("NCCL_IB_FIFO_TC", roce), "does not read");
	set("GID_INDEX=3");
	ib_settings_load();
	ASSERT_HAS(ib_setting_why_idle("NCCL_IB_ADDR_RANGE", roce), "NCCL_IB_GID_INDEX");
}

static struct ibv_ah_attr route_to_itself(const struct nic *nic, int traffic_class)
{
	struct port_state own = port_state(nic);

	return port_route(nic, &own, &own.address, traffic_class);
}

TEST(a_setting_comes_before_the_class_of_the_communicator)
{
	const struct nic *nic = rail_with(ROCE, "");
	struct ibv_ah_attr route = route_to_itself(nic, -1);

	ck_assert(route.is_global && route.grh.sgid_index == 3 && route.port_num == 1);
	ck_assert(!route.sl && !route.grh.traffic_class);
	route = route_to_itself(nic, 0x63);
	ck_assert(route.sl == 3 && route.grh.traffic_class == 0x63);
	set("TC=106 SL=0");
	route = route_to_itself(hca_rail(), 0x63);
	ck_assert(route.sl == 0 && route.grh.traffic_class == 106);
}

TEST(infiniband_takes_a_global_route_only_where_it_must)
{
	const struct nic *nic = rail_with(IB, "");
	struct port_state own = port_state(nic);
	struct port_address far = own.address;
	struct ibv_ah_attr route = route_to_itself(nic, -1);

	ck_assert(!route.is_global && route.dlid == 1);
	inet_pton(AF_INET6, "fec0:0:77:2::1", &far.gid);
	route = port_route(nic, &own, &far, -1);
	ck_assert(route.is_global && route.dlid == 0x77);
	hca.ports[1].flags = IBV_QPF_GRH_REQUIRED;
	route = route_to_itself(hca_rail(), -1);
	ck_assert(route.is_global && route.dlid == 1);
}

static const struct meeting {
	uint8_t own_link;
	uint16_t own_pkey;
	uint8_t link, version;
	uint16_t pkey;
	const char *gid, *shown;
	enum probe_result result;
} meetings[] = {
	{IB, 0xffff, IB, 0, 0x7fff, "fe80::2", "LID 9", PROBE_NONE},
	{IB, 0xffff, IB, 0, 0x8005, "fe80::2", "LID 9", PROBE_PARTITION_MISMATCH},
	{IB, 0x7fff, IB, 0, 0x7fff, "fe80::2", "LID 9", PROBE_PARTITION_MISMATCH},
	{IB, 0xffff, ROCE, 2, 0xffff, "fd00::2", "fd00::2", PROBE_LINK_LAYER_MISMATCH},
	{ROCE, 0xffff, IB, 0, 0xffff, "fe80::2", "LID 9", PROBE_LINK_LAYER_MISMATCH},
	{ROCE, 0xffff, ROCE, 2, 0xffff, "::ffff:10.7.0.2", "10.7.0.2", PROBE_NONE},
	{ROCE, 0xffff, ROCE, 1, 0xffff, "::ffff:10.7.0.2", "10.7.0.2", PROBE_ROCE_VERSION_MISMATCH},
	{ROCE, 0xffff, ROCE, 2, 0xffff, "fd00::2", "fd00::2", PROBE_GID_FAMILY_MISMATCH},
	{ROCE, 0xffff, 0xfe, 0x80, 0xffff, "fd00::2", "fe80", PROBE_PROVIDER_MISMATCH},
};

TEST_EACH(a_route_tells_why_two_ports_cannot_talk, meetings)
{
	const struct meeting *meeting = &meetings[_i];
	struct port_address port = {meeting->link, meeting->version, IBV_MTU_1024,
				    .pkey = meeting->pkey, .lid = 9};
	struct address address = {.size = sizeof(struct verbs_address)};
	char shown[64];

	inet_pton(AF_INET6, meeting->gid, &port.gid);
	memcpy(address.bytes, &port, sizeof(port));
	hca_plug_in(meeting->own_link);
	hca.pkeys[0] = meeting->own_pkey;

	struct route route = route_lookup(hca_rail(), &address, &address);

	ck_assert_int_eq(route.kind, meeting->result ? ROUTE_NONE : ROUTE_DIRECT);
	ck_assert_int_eq(route.obstacle, meeting->result);
	address_describe(&address, shown, sizeof(shown));
	ASSERT_HAS(shown, meeting->shown);
}

TEST(a_port_returns_with_its_old_lid_or_a_new_one)
{
	struct nic *nic = rail_with(IB, "");

	hca_raise(IBV_EVENT_PORT_ERR, 2);
	hca_raise(IBV_EVENT_QP_LAST_WQE_REACHED, 1);
	poll_events(nic);
	ck_assert(!nic->link_losses && !*hca.warnings);
	hca_raise(IBV_EVENT_PORT_ERR, 1);
	hca_raise(IBV_EVENT_PORT_ACTIVE, 1);
	poll_events(nic);
	ck_assert(nic->link_losses == 1 && !nic->address_changes && port_state(nic).active);
	hca.ports[1].state = IBV_PORT_DOWN;
	hca.ports[1].lid = 40;
	hca_raise(IBV_EVENT_PORT_ERR, 1);
	poll_events(nic);
	ck_assert(nic->link_losses == 2 && !nic->address_changes && !port_state(nic).active);
	hca.ports[1].state = IBV_PORT_ACTIVE;
	hca_raise(IBV_EVENT_PORT_ACTIVE, 1);
	poll_events(nic);
	ck_assert(nic->address_changes == 1 && port_state(nic).address.lid == 40);
	ASSERT_HAS(hca.warnings, "to LID 40");
}

TEST(the_gid_is_chosen_anew_when_its_table_changes)
{
	struct nic *nic = rail_with(ROCE, "");

	hca_set_gids("1=fe80::1 2=fe80::1 - - 1=10.0.0.1 2=10.0.0.1");
	hca_raise(IBV_EVENT_GID_CHANGE, 1);
	poll_events(nic);
	ck_assert(nic->address_changes == 1 && port_state(nic).gid_index == 5);
	hca_set_gids("-");
	hca_raise(IBV_EVENT_GID_CHANGE, 1);
	poll_events(nic);
	ck_assert(nic->link_losses == 1 && !port_state(nic).active);
	ASSERT_HAS(hca.warnings, "has no GID");
	hca_set_gids("2=10.0.0.7");
	for (int polls = 0; polls < 1000; polls++)
		poll_events(nic);
	ck_assert(nic->address_changes == 2 && port_state(nic).active);
}

TEST(a_gid_that_was_chosen_by_index_is_followed_to_another)
{
	struct nic *nic = rail_with(ROCE, "GID_INDEX=3");

	hca_set_gids("1=fe80::1 2=fe80::1 - - 1=10.0.0.1 2=10.0.0.1");
	hca_raise(IBV_EVENT_GID_CHANGE, 1);
	poll_events(nic);
	ck_assert(port_state(nic).active && port_state(nic).gid_index == 5);
}

TEST(a_nic_does_not_return_from_a_fatal_error)
{
	struct nic *nic = rail_with(IB, "");

	hca_raise(IBV_EVENT_DEVICE_FATAL, 0);
	hca_raise(IBV_EVENT_PORT_ACTIVE, 1);
	poll_events(nic);
	ck_assert(nic->link_losses == 1 && !port_state(nic).active);
	ASSERT_HAS(hca.warnings, "fatal error");
}
