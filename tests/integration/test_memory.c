/* Registration. */
#include <sys/mman.h>

#include "tests/integration/pair.h"

static void *register_part(const struct end *end, size_t offset, size_t size)
{
	void *memory = NULL;

	OK(client_register(end->comm, end->conn, end->arena + offset, size, NCCL_MEMORY_HOST,
			   &memory));
	return memory;
}

TEST_FABRICS(a_second_registration_outlives_the_first)
{
	struct link link = pair_open(0);
	void *tx_again = register_part(&link.tx, 0, ARENA_BYTES);
	void *rx_again = register_part(&link.rx, 0, ARENA_BYTES);

	end_deregister(&link.tx);
	end_deregister(&link.rx);
	link.tx.memory = tx_again;
	link.rx.memory = rx_again;
	move_one(&link, MiB);
	pair_close(&link);
	ck_assert_uint_eq(COMM_TOTAL(registered_bytes), 0);
}

TEST_FABRICS(a_part_of_a_registration_outlives_the_whole)
{
	enum { OFFSET = MiB + 17, SIZE = 300001 };
	struct link link = pair_open(0);
	void *part = register_part(&link.rx, OFFSET, SIZE);

	end_deregister(&link.rx);
	link.rx.memory = part;

	void *receive = post_recv(&link.rx, OFFSET, SIZE);

	await_both(&link, post_send(&link.tx, 0, SIZE, 0, 1), receive);
	expect_message(&link.rx, OFFSET, SIZE, SIZE, 1);
	pair_close(&link);
}

TEST(the_same_memory_is_registered_once_for_all_connections)
{
	struct link link = pair_open(0);
	struct link other = link_open(&sender, &receiver);

	end_map(&other.rx, 0);

	uint64_t registered = COMM_TOTAL(registered_bytes);
	struct link borrower = other;

	borrower.rx.arena = link.rx.arena;
	borrower.rx.memory = register_part(&borrower.rx, 0, ARENA_BYTES);
	ck_assert_uint_ge(registered, 3 * (size_t)ARENA_BYTES);
	ck_assert_uint_eq(COMM_TOTAL(registered_bytes), registered);

	/* It does not go with the connection that registered it first. */
	link.rx.arena = NULL;
	link_close(&link);
	move_one(&borrower, MiB);
	end_deregister(&borrower.rx);
	pair_close(&other);
}

TEST_FABRICS(new_memory_at_an_old_address_is_registered_afresh)
{
	struct link link = pair_open(0);
	struct end *ends[] = {&link.tx, &link.rx};

	for (size_t size = MiB; size <= 4 * (size_t)MiB; size *= 2) {
		for (int i = 0; i < 2; i++) {
			end_deregister(ends[i]);
			ck_assert_ptr_eq(mmap(ends[i]->arena, ARENA_BYTES, PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
					 ends[i]->arena);
		}
		ck_assert_uint_eq(COMM_TOTAL(registered_bytes), 0);
		for (int i = 0; i < 2; i++)
			ends[i]->memory = register_part(ends[i], 0, size + KiB);
		move_one(&link, size);
	}
	pair_close(&link);
}

TEST(thousands_of_registrations_can_be_held_at_once)
{
	enum { COUNT = 2000, PART = 16 * KiB };
	static void *parts[COUNT];
	struct link link = pair_open(0);

	end_deregister(&link.rx);
	for (size_t i = 0; i < COUNT; i++)
		parts[i] = register_part(&link.rx, i * PART, PART);
	for (size_t i = 0; i < COUNT; i++) {
		link.rx.memory = parts[i];
		if (i % 100 == 0) {
			void *receive = post_recv(&link.rx, i * PART, PART);

			await_both(&link, post_send(&link.tx, 0, PART, 0, i), receive);
			expect_message(&link.rx, i * PART, PART, PART, i);
		}
		end_deregister(&link.rx);
	}
	pair_close(&link);
}

TEST(gpu_memory_is_refused_by_a_device_that_offers_none)
{
	struct link link = pair_open(0);
	void *memory = NULL;

	ck_assert_int_ne(client_register(&sender, link.tx.conn, link.tx.arena, MiB,
					 NCCL_MEMORY_CUDA, &memory),
			 NCCL_OK);
	WARNED_ONCE("host memory");
	move_one(&link, MiB);
	pair_close(&link);
}

TEST_FABRICS(a_finished_send_is_never_read_again)
{
	static const size_t sizes[] = {EAGER_BYTES, EAGER_BYTES + 1, 8 * (size_t)MiB};
	struct link link = pair_open(0);

	for (size_t i = 0; i < 3; i++) {
		void *receive = post_recv(&link.rx, 0, sizes[i]);

		await(&link.tx, post_send(&link.tx, 0, sizes[i], 0, i));
		poison_fill(link.tx.arena, sizes[i]);
		mprotect(link.tx.arena, ARENA_BYTES, PROT_NONE);
		await(&link.rx, receive);
		expect_message(&link.rx, 0, sizes[i], sizes[i], i);
		mprotect(link.tx.arena, ARENA_BYTES, PROT_READ | PROT_WRITE);
	}
	pair_close(&link);
}

/* Only the pages that are touched come to exist. An offset cut to 32 bits would touch others. */
TEST_FABRICS(a_registration_may_be_larger_than_4_gib)
{
	enum { SIZE = MiB + 1 };
	const size_t limit = 4 * (size_t)GiB, whole = 9 * (size_t)GiB;
	const size_t offsets[] = {limit - SIZE / 2, limit, 2 * limit + 128, whole - SIZE};
	struct link link = pair_open(0);

	end_map(&link.tx, whole);
	end_map(&link.rx, whole);
	ck_assert_uint_eq(COMM_TOTAL(registered_bytes), 2 * whole);
	for (size_t i = 0; i < 4; i++) {
		for (size_t size = 100; size <= SIZE; size += SIZE - 100) {
			void *receive = post_recv(&link.rx, offsets[i], SIZE);

			await_both(&link, post_send(&link.tx, offsets[3 - i], size, 0, i), receive);
			expect_message(&link.rx, offsets[i], size, SIZE, i);
		}
	}
	pair_close(&link);
}
