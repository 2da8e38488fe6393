#include "plugin/connect/handle.h"

#include <sys/socket.h>

#include "nccl_abi.h"
#include "plugin/telemetry/observe.h"

#define HANDLE_MAGIC UINT32_C(0x48534c52) /* "RLSH" */

enum { HANDLE_VERSION = 2, HOST_BYTES_ASSURED = 16 };

/* The magic number and the version keep their places in every version. */
struct envelope {
	uint32_t magic;
	uint8_t version;
	uint8_t kind;
	uint8_t rail_count;
	uint8_t reserved;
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
 * One host's addresses differ in few bytes, and mostly in the same ones. So each is given as the
 * bytes that differ from the address before. Its shape comes first, unless it keeps the last one.
 */
struct shape {
	uint8_t size;
	uint64_t given; /* a bit for each byte */
};

struct address_list {
	uint16_t listed;   /* a bit for each rail */
	uint16_t reshaped; /* and for each of those that has a shape of its own */
};

struct coder {
	struct cursor body;
	struct shape shape;
	struct address before;
};

_Static_assert(DEVICE_RAILS_MAX <= 16 && ADDRESS_BYTES_MAX < 64, "each has a bit");

static size_t mask_bytes(struct shape shape)
{
	return howmany(shape.size, 8U);
}

static struct shape shape_of(const struct address *address, const struct address *before)
{
	struct shape shape = {address->size, 0};

	for (unsigned i = 0; i < MIN(address->size, ADDRESS_BYTES_MAX); i++)
		shape.given |= (uint64_t)(address->bytes[i] != before->bytes[i]) << i;
	return shape;
}

static bool serves_as_well(struct shape last, struct shape own)
{
	return last.size == own.size && !(own.given & ~last.given) &&
	       (size_t)__builtin_popcountll(last.given & ~own.given) <= 1 + mask_bytes(own);
}

/* Returns whether it has a shape of its own. */
static bool put_address(struct coder *coder, const struct address *address)
{
	struct shape own = shape_of(address, &coder->before);
	bool reshaped = !serves_as_well(coder->shape, own);

	if (reshaped) {
		coder->shape = own;
		cursor_put_byte(&coder->body, own.size);
		cursor_put(&coder->body, &own.given, mask_bytes(own));
	}
	for (unsigned i = 0; i < address->size; i++) {
		if (coder->shape.given >> i & 1)
			cursor_put_byte(&coder->body, address->bytes[i]);
	}
	coder->before = *address;
	return reshaped;
}

static struct address get_address(struct coder *coder, bool reshaped)
{
	if (reshaped) {
		uint8_t size = cursor_get_byte(&coder->body);

		coder->body.overrun |= size > ADDRESS_BYTES_MAX;
		coder->shape = (struct shape){.size = coder->body.overrun ? 0 : size};
		cursor_get(&coder->body, &coder->shape.given, mask_bytes(coder->shape));
	}

	struct address address = {.size = coder->shape.size};

	for (unsigned i = 0; i < address.size; i++)
		address.bytes[i] = coder->shape.given >> i & 1 ? cursor_get_byte(&coder->body)
							       : coder->before.bytes[i];
	coder->body.overrun |= !address.size;
	return coder->before = address;
}

/* Any IP interface may be the only one that the peer can reach, so the host's name gives way. */
static size_t room_kept(const struct introduction *self, const struct address *address, bool first)
{
	if (first || address_ip_family(address) != AF_UNSPEC)
		return 1;
	return 1 + strnlen(self->identity.host, HOST_BYTES_ASSURED);
}

/* All that fit, in the order of the rails, so that the likeliest have first claim. */
static void put_addresses(struct cursor *body, const struct introduction *self)
{
	struct address_list list = {0};
	uint8_t *head = cursor_take(body, sizeof(list));
	struct coder coder = {.body = *body};

	for (unsigned i = 0; i < self->rail_count; i++) {
		const struct address *address = &self->rails[i].address;
		struct coder trial = coder;
		bool reshaped = address->size && put_address(&trial, address);

		if (!address->size || trial.body.overrun ||
		    trial.body.left < room_kept(self, address, !list.listed))
			continue;
		coder = trial;
		list.listed |= (uint16_t)(1U << i);
		list.reshaped |= (uint16_t)((unsigned)reshaped << i);
	}
	*body = coder.body;
	memcpy(head, &list, sizeof(list));
	memset(body->at, 0, body->left);
}

static void get_addresses(struct cursor *body, struct introduction *self)
{
	struct coder coder = {.body = *body};
	struct address_list list;

	cursor_get(&coder.body, &list, sizeof(list));
	coder.body.overrun |= !list.listed || list.listed >> self->rail_count;
	for (unsigned i = 0; i < self->rail_count; i++) {
		if (list.listed >> i & 1)
			self->rails[i].address = get_address(&coder, list.reshaped >> i & 1);
	}
	*body = coder.body;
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
	put_addresses(&body, self);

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

	if (envelope->rail_count > DEVICE_RAILS_MAX)
		return false;
	*invitation = (struct invitation){.listening.rail_count = envelope->rail_count};
	cursor_get(&body, &self->worker, sizeof(self->worker));
	cursor_get(&body, &self->token, sizeof(self->token));
	cursor_get(&body, &self->identity.process, sizeof(self->identity.process));
	cursor_get(&body, &self->identity.rank, sizeof(self->identity.rank));
	cursor_get(&body, &invitation->listener, sizeof(invitation->listener));
	cursor_get(&body, &invitation->nonce, sizeof(invitation->nonce));
	get_addresses(&body, self);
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
	struct line cause = {0};

	memcpy(&envelope, handle, sizeof(envelope));
	if (memcmp(&envelope, &(struct envelope){0}, sizeof(envelope)) == 0)
		line_add(&cause, "the handle is all zeros. The peer's listen failed, or its handle "
				 "never arrived; look at the peer's log.");
	else if (envelope.magic != HANDLE_MAGIC)
		line_add(&cause, "the handle is not Railscope's (foreign magic number). Set "
				 "NCCL_NET_PLUGIN=railscope and NCCL_NET=Railscope on every rank.");
	else if (envelope.version != HANDLE_VERSION)
		line_add(&cause,
			 "the handle has format version %u, and this plugin reads version %d. "
			 "Install the same release of Railscope on every host.",
			 envelope.version, HANDLE_VERSION);
	else if (envelope.checksum == checksum(envelope) &&
		 ((envelope.kind == HANDLE_INVITATION && read_invitation(&envelope, invitation)) ||
		  (envelope.kind == HANDLE_BOOKMARK && read_bookmark(&envelope, bookmark))))
		return envelope.kind;
	else
		line_add(&cause,
			 "the handle is corrupt (its checksum or contents are wrong). Check that "
			 "all %d bytes of it reach this rank unchanged.",
			 NCCL_HANDLE_BYTES);
	observe_bad_handle(cause.s);
	return HANDLE_BAD;
}
