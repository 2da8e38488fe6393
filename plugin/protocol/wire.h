/*
 * The messages between workers, which docs/internals/protocol.md explains. Numbers are
 * little-endian.
 *
 * `struct header`, `struct probe` with the address after it, and the kinds MESSAGE_PROBE and
 * MESSAGE_REJECT are the same in every version, so that two versions can tell each other so.
 */
#pragma once

#include "events.h"
#include "nic_counters.h"
#include "plugin/transport/address.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

#define WIRE_MAGIC UINT32_C(0x57534c52) /* "RLSW" */

extern const uint8_t wire_version;

enum message_kind {
	MESSAGE_PROBE = 1,
	MESSAGE_REJECT, /* answers a probe that was meant for another worker or version */
	MESSAGE_REPLY,	/* answers a probe */
	MESSAGE_PACKET, /* control messages, in a numbered packet of the control channel */
	MESSAGE_ACK,	/* a header alone */
};

enum message_flag {
	FLAG_ACK_NOW = 1 << 0,	   /* a packet: somebody waits for the acknowledgement */
	FLAG_FULL_SIZE = 1 << 1,   /* a probe that is padded, and its reply */
	FLAG_INTRODUCED = 1 << 2,  /* a probe or reply that ends with an introduction */
	FLAG_REDIALLED = 1 << 3,   /* a probe: the path has stalled, so dial afresh to reply */
	FLAG_CHECK_ROUTE = 1 << 4, /* a probe: say whether the reply takes a detour */
	FLAG_DETOUR = 1 << 5,	   /* a reply: it does */
	FLAG_RESENT = 1 << 6,	   /* a packet: its contents may be old news */
	FLAG_PRIMARY = 1 << 7,	   /* an ack that tests the primary endpoint; a reply: one came */
};

struct header {
	uint32_t magic;
	uint8_t version;
	uint8_t kind;
	uint8_t rail; /* the sender's */
	uint8_t flags;
	uint64_t to; /* worker ids */
	uint64_t from;
	uint32_t sequence; /* a packet's number; otherwise that of the sender's next new packet */
	uint32_t ack;	   /* the next packet that the sender expects */
};

#define INTAKE_UNIT 0.002 /* bytes a nanosecond */

/* Probes, replies and rejects. A probe goes on with the address of the rail that sent it. */
struct probe {
	struct header header;
	int64_t stamp;	/* the prober's clock, which answers echo */
	uint64_t proof; /* that the sender knows the probed worker's token */
	uint8_t probed_rail;
	uint8_t endpoint;     /* enum endpoint: the one that sent the probe */
	uint8_t result;	      /* a reject's enum probe_result */
	uint8_t idle_seconds; /* a reply's wish for the time between probes while nothing waits */
	uint16_t receiving;   /* a reply: a bit for each rail on which anybody's stripes arrive */
	uint16_t intake;      /* a reply: the rate at which they do on this one, in INTAKE_UNITs */
};

/* What a worker tells of itself: in full in a probe or reply, and in part in a handle. */
struct introduction {
	uint64_t worker;
	uint64_t token;
	struct identity identity;
	uint8_t rail_count;
	uint8_t standby_count; /* the last so many of those; a handle does not tell */
	struct peer_rail {
		struct address address;
		char name[RAIL_NAME_BYTES];
	} rails[DEVICE_RAILS_MAX];
};

/* The header of a control message. Several share a packet, each at a multiple of 8 bytes. */
struct control {
	uint8_t type;
	uint8_t detail;
	uint16_t size; /* with this header, without padding */
	uint32_t subject;
};

#define CONTROL_ALIGNMENT ((size_t)8)

/* In place of a key: the rail cannot write to that memory, at least for now. */
#define KEY_NONE UINT64_MAX

/*
 * X(type, layout). Down to ACK_MESSAGE, `subject` is the addressee's reference to a listener or a
 * connection. A rail's number is in `detail`.
 */
/* clang-format off */
#define CONTROL_MESSAGES(X) \
	X(REQUEST,     control_handshake) /* connector: asks a listener for a connection */ \
	X(RESPONSE,    control_handshake) /* acceptor: grants it; `detail` is DETAIL_GPU or 0 */ \
	X(CLOSE,       control_close)     /* either: this end is gone; `detail` is an enum failure */ \
	X(KEYS,        control)           /* receiver: a 64-bit key for each rail follows */ \
	X(CTS,         control_cts)       /* receiver: clear to send; `detail` is DETAIL_GPU or 0 */ \
	X(REKEY,       control_rekey)     /* receiver: a buffer has a new key on a rail */ \
	X(PAUSE,       control)           /* receiver: write nothing while `detail` is 1 */ \
	X(EAGER,       control_eager)     /* sender: a small message, whose bytes follow */ \
	X(SIZE,        control_size)      /* sender: a written message does not fill its buffer */ \
	X(ACK_MESSAGE, control)           /* receiver: the oldest unacked EAGER or SIZE has come */ \
	X(ACK_STRIPE,  control)           /* receiver: the stripe with immediate `subject` has come */ \
	X(REVOKE,      control)           /* sender: please end epoch `subject` of your rail */ \
	X(EPOCH,       control_epoch)     /* receiver: my rail is in epoch `subject` */ \
	X(WRITER,      control)           /* sender: an address that I will write from follows */ \
	X(LINK_DOWN,   control)           /* either: my kernel says that my rail has lost its link */ \
	X(ADDRESS,     control)           /* either: my rail's new address follows */ \
	X(FAREWELL,    control)           /* either: my worker is ending, and needs nothing more */ \
	X(NIC_QUERY,   control)           /* either: what has changed on your rail's NIC? */ \
	X(NIC_CHANGE,  control_nic_change) /* the answer, from a fresh reading */
/* clang-format on */

#define CONTROL_ENUMERATOR(type, layout) CONTROL_##type,
enum control_type { CONTROL_NONE, CONTROL_MESSAGES(CONTROL_ENUMERATOR) CONTROL_TYPE_COUNT };

/* The buffer is on a GPU, or the connection's buffers may be. */
enum { DETAIL_GPU = 1 };

struct control_handshake {
	struct control control;
	uint64_t conn;
	uint32_t reference; /* the sender's own */
	uint32_t nonce;	    /* a request's, from the handle */
};

/* The subject is 0 if the sender never learnt it. */
struct control_close {
	struct control control;
	uint64_t conn;
	uint32_t direction; /* of the addressee's end */
	uint32_t reserved;
};

/* One receive buffer, under the connection's latest KEYS. Buffers are numbered from 0. */
struct control_cts {
	struct control control;
	uint64_t address;
	uint32_t capacity;
	int32_t tag;
	uint32_t recv_id;
	uint32_t reserved;
};

struct control_rekey {
	struct control control;
	uint64_t key;
	uint32_t recv_id;
	uint32_t reserved;
};

/* It fills the first empty buffer with this tag, from that number on. */
struct control_eager {
	struct control control;
	int32_t tag;
	uint32_t first_buffer;
};

struct control_size {
	struct control control;
	uint32_t recv_id;
	uint32_t size;
};

/* The address to write to follows. There is none while the rail takes no writes. */
struct control_epoch {
	struct control control;
	uint32_t requested; /* the addressee's REVOKE is what ended the last epoch */
	uint32_t reserved;
};

struct control_nic_change {
	struct control control;
	struct nic_change change;
};

static inline struct header wire_header(enum message_kind kind, uint64_t from, uint64_t to)
{
	return (struct header){WIRE_MAGIC, wire_version, (uint8_t)kind, .to = to, .from = from};
}

uint64_t wire_proof(uint64_t token, int64_t stamp, enum message_kind kind);

/* Without the worker's id, which is in the header. Getting fails on anything malformed. */
void cursor_put_introduction(struct cursor *cursor, const struct introduction *introduction);
bool cursor_get_introduction(struct cursor *cursor, struct introduction *introduction);

/* Whether these bytes are whole control messages of known types, none shorter than its layout. */
bool controls_well_formed(const void *bytes, size_t size);
/* Reads the address that follows a layout. Fails if it is too long. */
bool control_read_address(const struct control *control, size_t layout_size,
			  struct address *address);
