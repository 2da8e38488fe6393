#include <arpa/inet.h>
#include <stdio.h>

#include "plugin/connect/handle.h"
#include "tests/support/suite.h"

static struct address ip_address(int family, unsigned rail)
{
	struct address address = {0};
	struct sockaddr_in *v4 = (void *)address.bytes;
	struct sockaddr_in6 *v6 = (void *)address.bytes;
	char text[64];

	v4->sin_family = (sa_family_t)family;
	v4->sin_port = (uint16_t)scramble(rail + 1);
	snprintf(text, sizeof(text), family == AF_INET ? "10.%u.3.17" : "fd12:3456:%u::3:17", rail);
	inet_pton(family, text, family == AF_INET ? (void *)&v4->sin_addr : &v6->sin6_addr);
	address.size = family == AF_INET ? sizeof(*v4) : sizeof(*v6);
	return address;
}

static struct invitation invite(int family, uint8_t rails, const char *host)
{
	struct invitation invitation = {
		.listening = {.worker = 11, .token = 12, .identity = {13, 14}, .rail_count = rails},
		.listener = 15,
		.nonce = 16,
	};

	COPY_TEXT(invitation.listening.identity.host, host);
	for (unsigned i = 0; i < rails; i++) {
		invitation.listening.rails[i].address = ip_address(family, i);
		snprintf(invitation.listening.rails[i].name, RAIL_NAME_BYTES, "eth%u", i % 100);
	}
	return invitation;
}

/* Returns how many of its addresses came through. */
static unsigned round_trip(const struct invitation *sent, struct invitation *read)
{
	uint8_t handle[NCCL_HANDLE_BYTES];
	unsigned listed = 0;

	handle_write_invitation(handle, sent);
	ck_assert_int_eq(handle_read(handle, read, &(struct bookmark){0}), HANDLE_INVITATION);
	ck_assert(read->listening.worker == 11 && read->listening.token == 12);
	ck_assert(read->listening.identity.process == 13 && read->listening.identity.rank == 14);
	ck_assert(read->listener == 15 && read->nonce == 16);
	ck_assert_uint_eq(read->listening.rail_count, sent->listening.rail_count);
	for (; listed < sent->listening.rail_count && read->listening.rails[listed].address.size;
	     listed++)
		ck_assert_mem_eq(&read->listening.rails[listed].address,
				 &sent->listening.rails[listed].address, ADDRESS_BYTES_MAX + 1);
	return listed;
}

TEST(a_handle_holds_sixteen_rails_that_are_numbered_alike)
{
	struct invitation v4 = invite(AF_INET, 16, "gpu-node-0417"), read;
	struct invitation v6 = invite(AF_INET6, 16, "gpu-node-0417");

	ck_assert_uint_eq(round_trip(&v4, &read), 16);
	ck_assert_str_eq(read.listening.identity.host, "gpu-node-0417");
	ck_assert_uint_eq(round_trip(&v6, &read), 16);
}

TEST(names_take_the_room_that_ip_addresses_leave)
{
	const char *host = "a-host-with-a-very-long-name.in-a-rack.in-a-hall.example.org";
	struct invitation few = invite(AF_INET, 2, "node"), many = invite(AF_INET6, 16, host), read;

	round_trip(&few, &read);
	ck_assert_str_eq(read.listening.rails[1].name, "eth1");
	ck_assert_uint_eq(round_trip(&many, &read), 16);
	ck_assert_uint_gt(strlen(read.listening.identity.host), 0);
	ck_assert_mem_eq(read.listening.identity.host, host, strlen(read.listening.identity.host));
}

TEST(a_handle_holds_ten_ipv4_rails_that_have_nothing_in_common)
{
	struct invitation sent = invite(AF_INET, 16, "worker-017.cluster.test"), read;

	for (unsigned i = 0; i < 16; i++)
		memset(sent.listening.rails[i].address.bytes + sizeof(sa_family_t), (int)i + 1, 6);
	ck_assert_uint_ge(round_trip(&sent, &read), 10);
}

TEST(a_rail_that_is_down_takes_no_room_and_hides_no_other)
{
	struct invitation sent = invite(AF_INET, 3, "node"), read;

	sent.listening.rails[0].address = (struct address){0};
	ck_assert_uint_eq(round_trip(&sent, &read), 0);
	for (unsigned i = 1; i < 3; i++)
		ck_assert_mem_eq(&read.listening.rails[i].address, &sent.listening.rails[i].address,
				 ADDRESS_BYTES_MAX + 1);
}

TEST(any_flipped_bit_spoils_a_handle)
{
	struct invitation sent = invite(AF_INET, 4, "node"), read;
	uint8_t handle[NCCL_HANDLE_BYTES];

	handle_write_invitation(handle, &sent);
	for (unsigned bit = 0; bit < 8 * sizeof(handle); bit++) {
		handle[bit / 8] ^= (uint8_t)(1U << bit % 8);
		ck_assert_int_eq(handle_read(handle, &read, &(struct bookmark){0}), HANDLE_BAD);
		handle[bit / 8] ^= (uint8_t)(1U << bit % 8);
	}
}
