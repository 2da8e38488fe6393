/* Other programs that come to a rail's port. */
#include <rdma/fi_rma.h>
#include <string.h>
#include <unistd.h>

#include "tests/integration/children.h"
#include "tests/integration/stranger.h"
#include "tests/integration/traffic.h"

/* Two communicators on one rail, with the endpoints that traffic needs. */
static struct link open_used_pair(void)
{
	use_fabric(ONE_RAIL);

	struct link link = pair_open(0);

	move_one(&link, MiB);
	return link;
}

static int dial(const struct sockaddr_in *port, const void *bytes, size_t size)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	REQUIRE(!connect(fd, (const struct sockaddr *)port, sizeof(*port)), "cannot connect");
	REQUIRE(send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size, "cannot send");
	return fd;
}

#define SAYING(text) \
	{ \
		text, sizeof(text) - 1 \
	}

static const struct saying {
	const char *bytes;
	size_t size;
} sayings[] = {
	SAYING("GET /metrics HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"),
	SAYING("SSH-2.0-x\r\n"),
	SAYING("\x16\x03\x01"),
	SAYING(""),
};

TEST_EACH(a_client_of_another_protocol_does_no_harm, sayings)
{
	struct traffic traffic;

	use_fabric(ONE_RAIL);
	traffic_start(&traffic, 0);

	struct ports ports = own_ports();

	for (size_t i = 0; i < ports.count; i++) {
		int stays = dial(&ports.all[i], sayings[_i].bytes, sayings[_i].size);

		close(dial(&ports.all[i], sayings[_i].bytes, sayings[_i].size));
		traffic_await(&traffic);
		close(stays);
	}
	traffic_stop(&traffic);
	ck_assert_uint_eq(COMM_TOTAL(connections[DIRECTION_RECV][STAGE_RECV_CONN]), 0);
	pair_close(&traffic.link);
}

/* The first bytes that libfabric sends to a port. */
static size_t record_a_request(char *bytes, size_t room)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), caller = -1;
	struct stranger stranger = stranger_open();
	ssize_t size = 0;

	ck_assert(
		!bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
		!listen(listener, 1) &&
		!getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}));
	fi_inject(stranger.ep, "", 0, stranger_resolve(&stranger, &address));
	UNTIL (size > 0) {
		stranger_poll(&stranger);
		caller = caller < 0 ? accept(listener, NULL, NULL) : caller;
		size = recv(caller, bytes, room, MSG_DONTWAIT);
	}
	stranger_close(&stranger);
	close(caller);
	close(listener);
	return (size_t)size;
}

/* libfabric reads the rest of a request with a call that blocks. */
TEST(a_request_that_is_cut_off_anywhere_hangs_nothing)
{
	struct link link = open_used_pair();
	struct ports ports = own_ports();
	char request[256];
	size_t size = record_a_request(request, sizeof(request));

	for (size_t cut = 1; cut <= size; cut++) {
		int fd = dial(&ports.all[cut % ports.count], request, cut);

		move_many(&link, &mixed_traffic, mixed_traffic.size_count);
		close(fd);
	}
	pair_close(&link);
}

enum { CROWD = 300 };

static void gather(int crowd[CROWD], const struct ports *ports)
{
	for (size_t i = 0; i < CROWD; i++)
		crowd[i] = dial(&ports->all[i % ports->count], "", 0);
}

static void disperse(const int crowd[CROWD], const struct saying *last)
{
	for (size_t i = 0; i < CROWD; i++) {
		send(crowd[i], last->bytes, last->size, MSG_NOSIGNAL);
		close(crowd[i]);
	}
}

TEST(a_silent_crowd_takes_no_descriptors_and_keeps_nobody_out)
{
	struct link link = open_used_pair();
	struct ports ports = own_ports();
	size_t sockets = count_sockets(NULL);
	int crowd[CROWD];

	gather(crowd, &ports);
	for (int polls = 0; polls < 10; polls++)
		move_many(&link, &mixed_traffic, 10);
	ck_assert_uint_lt(count_sockets(NULL), sockets + CROWD + CROWD / 10);

	struct client newcomer = comm_open(0);
	struct link other = link_open(&newcomer, &receiver);

	move_one(&other, MiB);
	link_close(&other);
	comm_close(&newcomer);
	disperse(crowd, &sayings[0]);
	move_many(&link, &mixed_traffic, 30);
	pair_close(&link);
}

/* The abort's revocation closes an endpoint that is in the middle of accepting them. */
TEST_EACH(a_crowd_that_speaks_as_an_endpoint_closes_leaves_nothing_behind, sayings)
{
	struct link link = open_used_pair();
	struct link doomed = link_open(&sender, &receiver);
	struct ports ports = own_ports();
	int crowd[CROWD];

	gather(crowd, &ports);
	disperse(crowd, &sayings[_i]);
	post_recv(&doomed.rx, 0, MiB);
	link_close(&doomed);
	move_many(&link, &mixed_traffic, 30);
	pair_close(&link);
	UNTIL (!state_read()->header.live_comms)
		sleep_ms(5);
	ck_assert_uint_eq(count_sockets(NULL), 0);
}

/* There are more of them than receive buffers, so each buffer has to be posted again. */
TEST(stray_messages_are_dropped_and_counted)
{
	enum { STRAYS = 300 };

	use_fabric(ONE_RAIL);

	struct link link = pair_open(0);
	struct ports ports = own_ports();
	struct stranger stranger = stranger_open();
	char noise[100];

	for (size_t i = 0; i < ports.count; i++) {
		fi_addr_t to = stranger_resolve(&stranger, &ports.all[i]);

		for (size_t n = 0; n < STRAYS; n++) {
			pattern_fill(noise, sizeof(noise), n);
			UNTIL (!fi_inject(stranger.ep, noise, n % sizeof(noise), to))
				stranger_poll(&stranger);
		}
	}
	UNTIL (RAIL_TOTAL(dropped_messages) >= 2 * (uint64_t)STRAYS)
		stranger_poll(&stranger);
	move_many(&link, &mixed_traffic, 30);
	stranger_close(&stranger);
	move_many(&link, &mixed_traffic, 30);
	pair_close(&link);
}

/* Another program counts its keys from 0, as libfabric's examples do. */
TEST(a_write_with_another_programs_key_lands_nowhere)
{
	enum { KEYS = 4 };
	struct link link = open_used_pair();
	void *receive = post_recv(&link.rx, 0, MiB);
	struct ports ports = own_ports();
	struct stranger stranger = stranger_open();
	static char bytes[KiB];

	for (size_t i = 0; i < ports.count * KEYS; i++) {
		struct fi_msg_rma write = {
			.msg_iov = &(struct iovec){bytes, sizeof(bytes)},
			.iov_count = 1,
			.addr = stranger_resolve(&stranger, &ports.all[i / KEYS]),
			.rma_iov = &(struct fi_rma_iov){.len = sizeof(bytes), .key = i % KEYS},
			.rma_iov_count = 1,
		};

		UNTIL (!fi_writemsg(stranger.ep, &write,
				    FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE | FI_COMPLETION))
			stranger_poll(&stranger);
		UNTIL (stranger_poll(&stranger))
			REQUIRE(!is_done(&link.rx, receive, NULL), "the receive has completed");
	}
	ck_assert(poison_intact(link.rx.arena, MiB));
	stranger_close(&stranger);
	await_both(&link, post_send(&link.tx, 0, MiB, 0, 1), receive);
	expect_message(&link.rx, 0, MiB, MiB, 1);
	pair_close(&link);
}
