/* What a confused caller may do. */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "tests/integration/pair.h"

enum { HANDLE_VERSION_BYTE = 4 };

static void expect_refusal(const struct listener *listener)
{
	struct listener copy = *listener;
	void *conn = NULL;

	GIVES(NCCL_INVALID_ARGUMENT, client_connect(&sender, 0, copy.handle, &conn));
	REQUIRE(!conn, "connect failed and gave a connection");
}

TEST(each_kind_of_bad_handle_is_named)
{
	struct link link = pair_open(0);
	struct listener good = listener_open(&receiver, 0);
	struct listener bad = {0};

	expect_refusal(&bad);
	WARNED_ONCE("handle", "zero");

	/* NCCL's own socket plugin begins its handle with an address. */
	memcpy(bad.handle, &(struct sockaddr_in){AF_INET, 4242, {htonl(INADDR_LOOPBACK)}, {0}}, 16);
	expect_refusal(&bad);
	WARNED_ONCE("handle", "plugin");

	bad = good;
	bad.handle[HANDLE_VERSION_BYTE] = 99;
	expect_refusal(&bad);
	WARNED_ONCE("handle", "version", "99");

	bad = good;
	bad.handle[40] ^= 1;
	expect_refusal(&bad);
	WARNED_ONCE("handle", "corrupt");

	listener_close(&good);
	move_one(&link, MiB);
	pair_close(&link);
}

TEST(no_bit_of_a_handle_can_flip_unnoticed)
{
	struct link link = pair_open(0);
	struct listener good = listener_open(&receiver, 0);

	for (int bit = 0; bit < 8 * NCCL_HANDLE_BYTES; bit++) {
		struct listener bad = good;

		bad.handle[bit / 8] ^= (unsigned char)(1U << bit % 8);
		expect_refusal(&bad);
		WARNED_ONCE("handle");
	}
	listener_close(&good);
	pair_close(&link);
}

static const int bad_devices[] = {-1, 1, 1000000};

TEST_EACH(a_bad_device_is_named, bad_devices)
{
	struct link link = pair_open(0);
	struct listener listener = listener_open(&receiver, 0);
	struct text number = text_format("%d", bad_devices[_i]);
	struct nccl_properties_v12 properties;
	unsigned char handle[NCCL_HANDLE_BYTES] = {0};
	void *made = NULL;

	GIVES(NCCL_INVALID_ARGUMENT, client_properties(&sender, bad_devices[_i], &properties));
	WARNED_ONCE("device", number.s);
	GIVES(NCCL_INVALID_ARGUMENT, client_listen(&sender, bad_devices[_i], handle, &made));
	WARNED_ONCE("device", number.s);
	GIVES(NCCL_INVALID_ARGUMENT,
	      client_connect(&sender, bad_devices[_i], listener.handle, &made));
	WARNED_ONCE("device", number.s);
	ck_assert_ptr_null(made);
	listener_close(&listener);
	pair_close(&link);
}

/* v8's sizes are narrower, so its table has to copy them. */
static const int group_abis[] = {8, NCCL_ABI_NEWEST};

TEST_EACH(a_group_that_is_too_large_or_empty_is_refused, group_abis)
{
	static const int counts[] = {GROUP + 1, 64, 0, -1};
	struct link link = pair_open(group_abis[_i]);
	void *data[64];
	void *memory[64];
	size_t sizes[64] = {0};
	int tags[64] = {0};
	void *request = NULL;

	for (int i = 0; i < 64; i++) {
		data[i] = link.rx.arena;
		memory[i] = link.rx.memory;
	}
	for (const int *count = counts; count < counts + 4; count++) {
		GIVES(NCCL_INVALID_ARGUMENT, client_irecv(&receiver, link.rx.conn, *count, data,
							  sizes, tags, memory, &request));
		WARNED_ONCE(text_format("%d", *count).s, "8");
	}
	move_one(&link, MiB);
	pair_close(&link);
}

static const struct {
	size_t sent;
	size_t room;
	bool send_first;
} misfits[] = {
	{1001, 1000, true},   {1001, 1000, false},	 {77, 0, false},
	{70001, 1000, false}, {3000001, 3000000, false},
};

TEST_EACH(a_send_larger_than_its_receive_fails_it_and_writes_nothing_beyond, misfits)
{
	size_t sent = misfits[_i].sent;
	size_t room = misfits[_i].room;
	enum nccl_result result = NCCL_OK;
	void *receive = NULL;
	void *send = NULL;

	setenv("RAILSCOPE_RANK", "31", 1);

	struct link link = pair_open(0);

	poison_fill(link.rx.arena, sent + KiB);
	if (!misfits[_i].send_first)
		receive = post_recv(&link.rx, 0, room);
	UNTIL (send || result)
		result = client_isend(&sender, link.tx.conn, link.tx.arena, sent, 0, link.tx.memory,
				      &send);
	if (!receive) {
		await(&link.tx, send);
		sleep_ms(10);
		receive = post_recv(&link.rx, 0, room);
	}

	GIVES(NCCL_INVALID_USAGE, await_error(&link.rx, receive));
	GIVES(NCCL_INVALID_USAGE, await_error(&link.rx, receive));
	ck_assert(poison_intact(link.rx.arena + room, sent + KiB - room));
	WARNED(text_format("%zu", sent).s, text_format("%zu", room).s, "rank 31");
	pair_end(&link);
}
