/*
 * The messages between stations, which docs/protocol.md explains. Numbers are little-endian.
 *
 * `struct header`, `struct probe` with the address after it, and the kinds MESSAGE_PROBE and
 * MESSAGE_REBUFF are the same in every version, so that two versions can tell each other so.
 */
#pragma once

#include "events.h"
#include "plugin/transport/address.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

#define WIRE_MAGIC UINT32_C(0x57534c52) /* "RLSW" */

extern const uint8_t wire_version;

enum message_kind {
	MESSAGE_PROBE = 1,
	MESSAGE_REBUFF,	 /* answers a probe that was meant for another station or version */
	MESSAGE_REPLY,	 /* answers a probe */
	MESSAGE_RECORDS, /* a packet of the stream */
	MESSAGE_ACK,	 /* a header alone */
};

enum message_flag {
	FLAG_ACK_NOW = 1 << 0,	   /* records: somebody waits for the acknowledgement */
	FLAG_FULL_SIZE = 1 << 1,   /* a probe that is padded, and its reply */
	FLAG_INTRODUCED = 1 << 2,  /* a probe or reply that ends with an introduction */
	FLAG_REDIALLED = 1 << 3,   /* a probe: the path has stalled, so dial afresh to reply */
	FLAG_CHECK_ROUTE = 1 << 4, /* a probe: say whether the reply takes a detour */
	FLAG_DETOUR = 1 << 5,	   /* a reply: it does */
};

struct header {
	uint32_t magic;
	uint8_t version;
	uint8_t kind;
	uint8_t rail; /* the sender's */
	uint8_t flags;
	uint64_t to; /* station ids */
	uint64_t from;
	uint32_t sequence; /* of a packet of records */
	uint32_t ack;	   /* the next packet that the sender expects */
};

/* Probes, replies and rebuffs. A probe goes on with the address of the rail that sent it. */
struct probe {
	struct header header;
	int64_t stamp;	/* the prober's clock, which answers echo */
	uint64_t proof; /* that the sender knows the probed station's token */
	uint8_t probed_rail;
	uint8_t endpoint; /* enum endpoint: the one that sent the probe, and that should reply */
	uint8_t result;	  /* a rebuff's enum probe_result */
	uint8_t idle_seconds; /* a reply's wish for the time between probes while nothing waits */
	uint8_t reserved[4];
};

/* What a station tells of itself: in full in a probe or reply, and in part in a handle. */
struct introduction {
	uint64_t station;
	uint64_t token;
	struct identity identity;
	uint8_t rail_count;
	struct peer_rail {
		struct address address;
		char name[RAIL_NAME_BYTES];
	} rails[DEVICE_RAILS_MAX];
};

enum record_type {
	RECORD_REQUEST = 1,
	RECORD_RESPONSE,
	RECORD_CLOSE,
	RECORD_KEYS,
	RECORD_ADVERT,
	RECORD_EAGER,
	RECORD_SIZE,
	RECORD_LANDED,
	RECORD_FENCE,
	RECORD_EPOCH,
	RECORD_FAREWELL,
	RECORD_WRITER,
	RECORD_REKEY,
	RECORD_CREDIT,
	RECORD_ASK,
	RECORD_TYPE_COUNT,
};

#define RECORD_ALIGNMENT ((size_t)8)

/*
 * `subject` is the addressee's reference to a connection, except in:
 *   LANDED    the stripe's completion data
 *   FENCE     the epoch to end, of the addressee's rail `detail`
 *   EPOCH     the new epoch of the sender's rail `detail`; the address to write to follows
 *   FAREWELL  nothing: the station is ending
 *   WRITER    nothing: an address that the sender will write from follows
 * KEYS is followed by one 64-bit memory key for each of the sender's rails.
 */
struct record {
	uint8_t type;
	uint8_t detail;
	uint16_t size; /* with this header, without padding */
	uint32_t subject;
};

/* The `detail` of an ADVERT whose buffer is on a GPU, and of a RESPONSE whose buffers may be. */
enum { DETAIL_GPU = 1 };
/* The `detail` of a CREDIT after which no ADVERT comes until the sender has sent ASK. */
enum { DETAIL_QUIET = 1 };

/* REQUEST, whose subject is a listener, and RESPONSE. */
struct handshake_record {
	struct record record;
	uint64_t conn;
	uint32_t reference; /* the sender's own */
	uint32_t nonce;	    /* a request's, from the handle */
};

/* `detail` is an enum failure. The subject is 0 if the sender never learnt it. */
struct close_record {
	struct record record;
	uint64_t conn;
	uint32_t direction; /* of the addressee's end */
	uint32_t reserved;
};

/* One receive buffer, under the connection's latest KEYS. Buffers are numbered from 0. */
struct advert_record {
	struct record record;
	uint64_t address;
	uint32_t capacity;
	int32_t tag;
	uint32_t ticket;
	uint32_t reserved;
};

/* In place of the next `count` ADVERTs: eager messages with this tag have filled those buffers. */
struct credit_record {
	struct record record;
	int32_t tag;
	uint32_t count;
};

/* The payload follows. It fills the first empty buffer with this tag, from that number on. */
struct eager_record {
	struct record record;
	int32_t tag;
	uint32_t first_buffer;
};

/* The size of a message that is written, and that does not exactly fill its buffer. */
struct size_record {
	struct record record;
	uint32_t ticket;
	uint32_t size;
};

/* A buffer's new key on the sender's rail `detail`, where keys do not outlive an epoch. */
struct rekey_record {
	struct record record;
	uint64_t key;
	uint32_t ticket;
	uint32_t reserved;
};

static inline struct header wire_header(enum message_kind kind, uint64_t from, uint64_t to)
{
	return (struct header){WIRE_MAGIC, wire_version, (uint8_t)kind, .to = to, .from = from};
}

uint64_t wire_proof(uint64_t token, int64_t stamp, enum message_kind kind);

/* Without the station's id, which is in the header. Getting fails on anything malformed. */
void cursor_put_introduction(struct cursor *cursor, const struct introduction *introduction);
bool cursor_get_introduction(struct cursor *cursor, struct introduction *introduction);

/* Whether these bytes are whole records of known types, each at least as long as its type. */
bool records_well_formed(const void *bytes, size_t size);
