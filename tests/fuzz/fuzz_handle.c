/* A handle, and a byte for the scene's variant. One that parses is given to connect. */
#include <string.h>

#include "plugin/connect/handle.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scene.h"

enum { CHECKSUM_AT = 8, CONNECT_ROUNDS = 3 };

/* No mutation would get past the checksum, so it is made anew. */
static void mend_checksum(char *handle)
{
	uint64_t word, sum = 0;

	memset(handle + CHECKSUM_AT, 0, sizeof(uint32_t));
	for (size_t at = 0; at < NCCL_HANDLE_BYTES; at += sizeof(word)) {
		memcpy(&word, handle + at, sizeof(word));
		sum = scramble(sum ^ word);
	}
	memcpy(handle + CHECKSUM_AT, &sum, sizeof(uint32_t));
}

/* Were that another checksum than the plugin's, every input would be refused and pass. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	char handle[NCCL_HANDLE_BYTES];

	(void)argc, (void)argv;
	handle_write_bookmark(handle, &(struct bookmark){1, 2, 3});
	mend_checksum(handle);
	INSIST(handle_read(handle, &(struct invitation){0}, &(struct bookmark){0}) ==
	       HANDLE_BOOKMARK);
	return 0;
}

static void check_round_trip(const struct invitation *first)
{
	char handle[NCCL_HANDLE_BYTES];
	struct invitation second;

	handle_write_invitation(handle, first);
	INSIST(handle_read(handle, &second, &(struct bookmark){0}) == HANDLE_INVITATION);
	INSIST(second.listening.worker == first->listening.worker &&
	       second.listening.token == first->listening.token &&
	       second.listening.rail_count == first->listening.rail_count &&
	       second.listener == first->listener && second.nonce == first->nonce);
	INSIST(!memcmp(second.listening.rails[0].address.bytes,
		       first->listening.rails[0].address.bytes, ADDRESS_BYTES_MAX));
}

/* The peer has no listener, so no handle may yield a connection. */
static void try_to_connect(const char *handle, unsigned variant)
{
	struct plain_end *end = &scene_ends[VICTIM][END_CONNECTING];

	scene_begin_idle(variant);
	memcpy(end->handle, handle, sizeof(end->handle));
	for (unsigned round = 0; round < CONNECT_ROUNDS; round++) {
		plain_step(end);
		world_pass(NS_PER_MS);
		world.rang_at = world.now += round * NS_PER_S / 2;
	}
	INSIST(!end->conn);
	scene_end();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char input[NCCL_HANDLE_BYTES + 1] = {0};
	struct invitation invitation;
	struct bookmark bookmark;

	memcpy(input, data, MIN(size, sizeof(input)));
	handle_read(input, &invitation, &bookmark);
	mend_checksum(input);

	enum handle_kind kind = handle_read(input, &invitation, &bookmark);

	if (kind == HANDLE_INVITATION)
		check_round_trip(&invitation);
	if (kind != HANDLE_BAD)
		try_to_connect(input, (uint8_t)input[NCCL_HANDLE_BYTES]);
	return 0;
}
