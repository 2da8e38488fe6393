#include "plugin/protocol/protocol.h"
#include "plugin/protocol/wire.h"
#include "tests/support/suite.h"

TEST(control_messages_must_be_whole_and_of_known_types)
{
	struct {
		struct control ack;
		struct control_eager eager;
		uint8_t payload[8];
	} good = {{CONTROL_ACK_STRIPE, 0, 8, 0},
		  {{CONTROL_EAGER, 0, sizeof(struct control_eager) + 3, 0}, 0, 0},
		  {0}},
	  bad = good;

	ck_assert(controls_well_formed(&good, sizeof(good)));
	for (size_t size = sizeof(good.ack) + 1; size < sizeof(good); size++)
		ck_assert(!controls_well_formed(&good, size));
	bad.ack.size = 0;
	ck_assert(!controls_well_formed(&bad, sizeof(bad)));
	bad = good;
	bad.eager.control.type = CONTROL_CTS;
	ck_assert(!controls_well_formed(&bad, sizeof(bad)));
	bad.eager.control.type = CONTROL_TYPE_COUNT;
	ck_assert(!controls_well_formed(&bad, sizeof(bad)));
}

TEST(an_introduction_is_refused_when_cut_short_and_its_text_is_made_printable)
{
	struct introduction sent = {0, 2, {3, 4, 5, "node\033[2J"},
				    2, 1, {{{{1, 2}, 2}, "a"}, {{{3}, 1}, "b"}}};
	struct introduction read = {0};
	uint8_t bytes[sizeof(sent)];
	struct cursor writer = cursor_over(bytes, sizeof(bytes));

	cursor_put_introduction(&writer, &sent);
	for (size_t size = 0; size <= sizeof(bytes) - writer.left; size++) {
		struct cursor reader = cursor_over(bytes, size);

		ck_assert_int_eq(cursor_get_introduction(&reader, &read),
				 size == sizeof(bytes) - writer.left);
	}
	ck_assert_str_eq(read.identity.host, "node?[2J");
	ck_assert_str_eq(read.rails[1].name, "b");
	ck_assert_uint_eq(read.rails[1].address.bytes[0], 3);
}

TEST(the_largest_message_and_the_last_receive_id_fit_the_immediate)
{
	struct stripe_id last = {RECV_IDS_MAX - 1, false, 6, STRIPES_MAX - 1};
	struct stripe_id read = stripe_id_unpack(stripe_id_pack(last));

	ck_assert(read.recv_id == last.recv_id && !read.whole && read.shift == 6 &&
		  read.index == last.index);
	ck_assert(!is_sized(stripe_id_pack(last)));
	ck_assert_uint_eq(stripe_count(TRANSFER_BYTES_MAX, 6), STRIPES_MAX);
	ck_assert_uint_eq(stripe_length(TRANSFER_BYTES_MAX - 1, 6, STRIPES_MAX - 1), 2 * MIB - 1);
}

TEST(the_immediate_tells_a_size_exactly_or_not_at_all)
{
	unsigned wrong = 0;

	for (uint32_t size = 0; size <= MIB + 32; size++) {
		uint32_t id = size % SIZED_IDS_MAX, packed = sized_pack(id, size, size % 3);

		if (size && (size <= 64 * KIB || (size <= MIB && size % 16 == 0)))
			wrong += !is_sized(packed) || sized_recv_id(packed) != id ||
				 sized_bytes(packed) != size ||
				 sized_is_prompt(packed) != (size % 3 != 0);
		else
			wrong += packed != 0;
	}
	ck_assert_uint_eq(wrong, 0);
	ck_assert_uint_eq(sized_pack(SIZED_IDS_MAX, 8, false), 0);
}

TEST(serial_numbers_keep_their_order_across_a_wrap)
{
	ck_assert(serial_before(UINT32_MAX, 0) && !serial_before(0, UINT32_MAX));
	ck_assert(serial_before(INT32_MAX, 1U + INT32_MAX) && !serial_before(7, 7));
}
