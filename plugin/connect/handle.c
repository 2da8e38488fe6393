#include "plugin/connect/handle.h"

#include "nccl_abi.h"

#define HANDLE_MAGIC UINT32_C(0x48534c52) /* "RLSH" */

enum { HANDLE_VERSION = 1, HOST_BYTES_ASSURED = 16 };

/* The magic number and the version keep their places in every version. */
struct envelope {
	uint32_t magic;
	uint8_t version;
	uint8_t kind;
	uint8_t rail_count;
	uint8_t rails_listed;
	uint32_t checksum;
	uint8_t body[NCCL_HANDLE_BYTES - 12];
};

_Static_assert(sizeof(struct envelope) == NCCL_HANDLE_BYTES, "an envelope is a whole handle");

static uint32_t checksum(struct envelope envelope)
{
	uint64_t words[sizeof(envelope) / sizeof(uint64_t)], sum = 0;

	envelope.checksum = 0;
	memcpy(words, &envelope, sizeof(words));
	for (size_t i = 0; i < COUNT_OF(words); i++)
		sum = scramble(sum ^ words[i]);
	return (uint32_t)sum;
}

static void seal(void *handle, struct envelope *envelope, enum handle_kind kind)
{
	envelope->magic = HANDLE_MAGIC;
	envelope->version = HANDLE_VERSION;
	envelope->kind = (uint8_t)kind;
	envelope->checksum = checksum(*envelope);
	memcpy(handle, envelope, sizeof(*envelope));
}

/*
 * One host's addresses differ in few bytes. Each is its size, and then for every 8 bytes a mask of
 * those that differ from the address before, and those bytes.
 */
static void put_difference(struct cursor *body, const struct address *address,
			   const struct address *before)
{
	cursor_put_byte(body, address->size);
	for (unsigned group = 0; group < address->size; group += 8) {
		uint8_t *mask = cursor_take(body, 1);

		for (unsigned i = group; mask && i < group + 8; i++) {
			bool differs = i < address->size && address->bytes[i] != before->bytes[i];

			*mask = (uint8_t)(*mask >> 1 | differs << 7);
			if (differs)
				cursor_put_byte(body, address->bytes[i]);
		}
	}
}

static void get_difference(struct cursor *body, struct address *address,
			   const struct address *before)
{
	uint8_t size = cursor_get_byte(body), mask = 0;

	body->overrun |= size > ADDRESS_BYTES_MAX;
	*address = (struct address){.size = body->overrun ? 0 : size};
	for (unsigned i = 0; i < address->size; i++, mask >>= 1) {
		if (i % 8 == 0)
			mask = cursor_get_byte(body);
		address->bytes[i] = mask & 1 ? cursor_get_byte(body) : before->bytes[i];
	}
}

static const struct address *address_before(const struct introduction *self, unsigned rail)
{
	static const struct address zeros;

	return rail ? &self->rails[rail - 1].address : &zeros;
}

/* As many as fit, so that dead rails at the front do not stop a connection. */
static uint8_t put_addresses(struct cursor *body, const struct introduction *self)
{
	size_t reserved = 1 + strnlen(self->identity.host, HOST_BYTES_ASSURED);
	uint8_t listed = 0;

	for (; listed < self->rail_count; listed++) {
		struct cursor trial = *body;

		put_difference(&trial, &self->rails[listed].address, address_before(self, listed));
		if (trial.overrun || trial.left < (listed ? reserved : 1))
			break;
		*body = trial;
	}
	memset(body->at, 0, body->left);
	return listed;
}

void handle_write_invitation(void *handle, const struct invitation *invitation)
{
	const struct introduction *self = &invitation->listening;
	struct envelope envelope = {.rail_count = self->rail_count};
	struct cursor body = cursor_over(envelope.body, sizeof(envelope.body));

	cursor_put(&body, &self->worker, sizeof(self->worker));
	cursor_put(&body, &self->token, sizeof(self->token));
	cursor_put(&body, &self->identity.process, sizeof(self->identity.process));
	cursor_put(&body, &self->identity.rank, sizeof(self->identity.rank));
	cursor_put(&body, &invitation->listener, sizeof(invitation->listener));
	cursor_put(&body, &invitation->nonce, sizeof(invitation->nonce));
	envelope.rails_listed = put_addresses(&body, self);

	/* Names are for the message in case no rail ever answers, and get the room that is left. */
	cursor_put_text(&body, self->identity.host, body.left - 1);
	for (unsigned i = 0; i < self->rail_count && strlen(self->rails[i].name) < body.left; i++)
		cursor_put_text(&body, self->rails[i].name, RAIL_NAME_BYTES);
	seal(handle, &envelope, HANDLE_INVITATION);
}

static bool read_invitation(const struct envelope *envelope, struct invitation *invitation)
{
	struct introduction *self = &invitation->listening;
	struct cursor body = cursor_over(envelope->body, sizeof(envelope->body));

	if (!envelope->rails_listed || envelope->rails_listed > envelope->rail_count ||
	    envelope->rail_count > DEVICE_RAILS_MAX)
		return false;
	*invitation = (struct invitation){.listening.rail_count = envelope->rail_count};
	cursor_get(&body, &self->worker, sizeof(self->worker));
	cursor_get(&body, &self->token, sizeof(self->token));
	cursor_get(&body, &self->identity.process, sizeof(self->identity.process));
	cursor_get(&body, &self->identity.rank, sizeof(self->identity.rank));
	cursor_get(&body, &invitation->listener, sizeof(invitation->listener));
	cursor_get(&body, &invitation->nonce, sizeof(invitation->nonce));
	for (unsigned i = 0; i < envelope->rails_listed; i++)
		get_difference(&body, &self->rails[i].address, address_before(self, i));
	cursor_get_text(&body, self->identity.host, sizeof(self->identity.host));
	for (unsigned i = 0; i < self->rail_count && body.left; i++)
		cursor_get_text(&body, self->rails[i].name, RAIL_NAME_BYTES);
	return !body.overrun;
}

void handle_write_bookmark(void *handle, const struct bookmark *bookmark)
{
	struct envelope envelope = {0};
	struct cursor body = cursor_over(envelope.body, sizeof(envelope.body));

	cursor_put(&body, &bookmark->worker, sizeof(bookmark->worker));
	cursor_put(&body, &bookmark->conn, sizeof(bookmark->conn));
	cursor_put(&body, &bookmark->reference, sizeof(bookmark->reference));
	seal(handle, &envelope, HANDLE_BOOKMARK);
}

static bool read_bookmark(const struct envelope *envelope, struct bookmark *bookmark)
{
	struct cursor body = cursor_over(envelope->body, sizeof(envelope->body));

	cursor_get(&body, &bookmark->worker, sizeof(bookmark->worker));
	cursor_get(&body, &bookmark->conn, sizeof(bookmark->conn));
	cursor_get(&body, &bookmark->reference, sizeof(bookmark->reference));
	return !body.overrun;
}

enum handle_kind handle_read(const void *handle, struct invitation *invitation,
			     struct bookmark *bookmark)
{
	struct envelope envelope;

	memcpy(&envelope, handle, sizeof(envelope));
	if (memcmp(&envelope, &(struct envelope){0}, sizeof(envelope)) == 0)
		log_warn(
			"connect: the handle is all zeros. The peer's listen failed, or its handle "
			"never arrived; look at the peer's log.");
	else if (envelope.magic != HANDLE_MAGIC)
		log_warn("connect: the handle is not Railscope's (foreign magic number). Set "
			 "NCCL_NET_PLUGIN=railscope and NCCL_NET=Railscope on every rank.");
	else if (envelope.version != HANDLE_VERSION)
		log_warn("connect: the handle has format version %u, and this plugin reads version "
			 "%d. "
			 "Install the same release of Railscope on every host.",
			 envelope.version, HANDLE_VERSION);
	else if (envelope.checksum == checksum(envelope) &&
		 ((envelope.kind == HANDLE_INVITATION && read_invitation(&envelope, invitation)) ||
		  (envelope.kind == HANDLE_BOOKMARK && read_bookmark(&envelope, bookmark))))
		return envelope.kind;
	else
		log_warn("connect: the handle is corrupt (its checksum or contents are wrong). "
			 "Check "
			 "that all %d bytes of it reach this rank unchanged.",
			 NCCL_HANDLE_BYTES);
	return HANDLE_BAD;
}
