/*
 * What a NIC tells of itself, in one vocabulary for InfiniBand, RoCE, EFA and Ethernet.
 * plugin/nics/sources.c says where each counter comes from. The numbers of these words are in state
 * files and on the wire, so new ones go at the end.
 */
#pragma once

#include <stdbool.h>

#include "events.h"
#include "nanoseconds.h"

/* clang-format off */

/* X(id, word, help). The metric is railscope_nic_WORD_total. */
#define NIC_COUNTERS(X) \
	X(NIC_LINK_DOWNS, "link_downs", \
	  "Times that the link went down.") \
	X(NIC_LINK_RECOVERIES, "link_recoveries", \
	  "Times that the link retrained without going down.") \
	X(NIC_SYMBOL_ERRORS, "symbol_errors", \
	  "Errors on the lanes that were not corrected.") \
	X(NIC_RECEIVE_ERRORS, "receive_errors", \
	  "Packets that arrived damaged.") \
	X(NIC_INTEGRITY_ERRORS, "integrity_errors", \
	  "Times that physical errors passed the port's threshold.") \
	X(NIC_PCIE_UNCORRECTED_ERRORS, "pcie_uncorrected_errors", \
	  "Fatal and non-fatal PCIe errors that the NIC reported.") \
	X(NIC_PCIE_CORRECTED_ERRORS, "pcie_corrected_errors", \
	  "Correctable PCIe errors that the NIC reported.") \
	X(NIC_REMOTE_ERRORS, "remote_errors", \
	  "Packets that a switch had marked as damaged on an earlier link.") \
	X(NIC_PARTITION_ERRORS, "partition_errors", \
	  "Packets refused by the port's constraints, such as its partition keys.") \
	X(NIC_BUFFER_OVERRUNS, "buffer_overruns", \
	  "Times that the switch kept sending more than the port had room for.") \
	X(NIC_TIMEOUTS, "timeouts", \
	  "Times that the NIC waited in vain for an acknowledgement.") \
	X(NIC_UNANSWERED, "unanswered", \
	  "Times that the NIC found a peer unresponsive.") \
	X(NIC_RETRANSMISSIONS, "retransmissions", \
	  "Retransmissions by the NIC.") \
	X(NIC_OUT_OF_SEQUENCE, "out_of_sequence", \
	  "Packets that arrived out of sequence.") \
	X(NIC_SEQUENCE_ERRORS, "sequence_errors", \
	  "Times that a peer showed that it had missed a packet.") \
	X(NIC_RECEIVE_DROPS, "receive_drops", \
	  "Packets that arrived and were dropped, mostly for want of a buffer.") \
	X(NIC_TRANSMIT_DROPS, "transmit_drops", \
	  "Packets dropped before they left, because the port was down or congested.") \
	X(NIC_PAUSES_RECEIVED, "pauses_received", \
	  "Pause frames from the switch.") \
	X(NIC_PAUSES_SENT, "pauses_sent", \
	  "Pause frames to the switch.") \
	X(NIC_CNPS_RECEIVED, "congestion_notifications_received", \
	  "Congestion notifications that slowed this NIC's sending.") \
	X(NIC_CNPS_SENT, "congestion_notifications_sent", \
	  "Congestion notifications that this NIC sent for marked packets.") \
	X(NIC_THROTTLED, "throttled", \
	  "Times that the cloud's network limited a packet or a connection.") \
	X(NIC_TRANSMIT_WAITS, "transmit_wait_ticks", \
	  "Ticks in which the port had data to send and could not.") \
	X(NIC_CORRECTED_BITS, "corrected_bits", \
	  "Bits that forward error correction mended. A healthy link has some.")

#define NIC_KINDS(X) \
	X(NIC_KIND_UNKNOWN, "unknown") \
	X(NIC_INFINIBAND,   "infiniband") \
	X(NIC_ROCE,         "roce") \
	X(NIC_EFA,          "efa") \
	X(NIC_ETHERNET,     "ethernet") /* any network interface */

#define NIC_STATES(X) \
	X(NIC_STATE_UNKNOWN, "unknown") \
	X(NIC_UP,            "up") \
	X(NIC_DOWN,          "down") \
	X(NIC_INITIALIZING,  "initializing") /* it has a link, and waits for the subnet manager */ \
	X(NIC_DISABLED,      "disabled") \
	X(NIC_ABSENT,        "absent")

VOCABULARY(nic_kind,  NIC_KINDS,  NIC_KIND_COUNT)
VOCABULARY(nic_state, NIC_STATES, NIC_STATE_COUNT)

#define NIC_COUNTER_ENUM(id, word, help) id,
#define NIC_COUNTER_WORD(id, word, help) word,

/* clang-format on */

enum nic_counter { NIC_COUNTERS(NIC_COUNTER_ENUM) NIC_COUNTER_COUNT };
enum { NIC_COUNTERS_MAX = 26 };

static inline const char *nic_counter_name(unsigned counter)
{
	static const char *const words[] = {NIC_COUNTERS(NIC_COUNTER_WORD)};

	return counter < NIC_COUNTER_COUNT ? words[counter] : "unknown";
}

/* The `most` are what both ends of the link support. All four are 0 if any is unknown. */
struct pcie_link {
	uint16_t speed, most_speed; /* of a lane, in tenths of GT/s */
	uint8_t lanes, most_lanes;
	uint16_t reserved;
};

static inline bool pcie_is_degraded(const struct pcie_link *link)
{
	return link->speed < link->most_speed || link->lanes < link->most_lanes;
}

struct nic_link {
	uint8_t kind;  /* enum nic_kind */
	uint8_t state; /* enum nic_state */
	uint8_t lanes; /* 0 if unknown or not up, and so is the rate */
	uint8_t reserved;
	uint32_t mbps;
	struct pcie_link pcie;
};

/* What has lately changed on one NIC. Zeroed, it says that nothing is known. */
struct nic_change {
	int64_t span;	       /* between the two readings; 0 if there has been only one */
	struct nic_link link;  /* at the later one */
	uint32_t earlier_mbps; /* the best rate that it was seen to have */
	uint32_t known;	       /* a bit for each counter that the NIC has, */
	uint32_t saturated;    /* and for each that has stopped at its maximum */
	uint8_t was_reset;     /* counters were cleared meanwhile, so counts may be too low */
	uint8_t stalled;       /* a newer reading is under way, and the driver does not answer */
	uint16_t reserved;
	uint64_t counts[NIC_COUNTERS_MAX]; /* by enum nic_counter */
};

_Static_assert((int)NIC_COUNTER_COUNT <= NIC_COUNTERS_MAX && sizeof(struct nic_change) == 248,
	       "this is part of the state file and of the wire format");

/* For a copy from the wire or a file. Every word is then known, and every flag is 0 or 1. */
static inline void nic_change_tame(struct nic_change *change)
{
	change->span = bounded_time(change->span);
	if (change->link.kind >= NIC_KIND_COUNT)
		change->link.kind = NIC_KIND_UNKNOWN;
	if (change->link.state >= NIC_STATE_COUNT)
		change->link.state = NIC_STATE_UNKNOWN;
	change->known &= (1U << NIC_COUNTER_COUNT) - 1;
	change->saturated &= change->known;
	change->was_reset = change->was_reset != 0;
	change->stalled = change->stalled != 0;
	for (unsigned i = 0; i < NIC_COUNTERS_MAX; i++) {
		if (!(change->known >> i & 1))
			change->counts[i] = 0;
	}
}

enum nic_occasion {
	NIC_NOTE_RECENT,   /* the latest reading of a NIC that the process uses */
	NIC_NOTE_FAILOVER, /* the reading after the latest failover of one of its paths */
	NIC_NOTE_TOLD,	   /* the same of a peer's NIC, as the peer told it */
	NIC_OCCASION_COUNT,
};

/* An entry of the state file. It is whole when its two numbers are equal, and unused while 0. */
struct nic_note {
	uint64_t number;
	int64_t time;
	char host[HOST_NAME_BYTES];
	char rail[RAIL_NAME_BYTES];
	uint32_t occasion; /* enum nic_occasion */
	uint32_t reserved;
	struct nic_change change;
	uint64_t number_again;
};

enum { NIC_NOTES = 128 };

/* Makes a copy of the table safe, with the whole notes moved to its front. Returns their number. */
static inline uint32_t nic_notes_tame(struct nic_note *notes, uint32_t places)
{
	uint32_t count = 0;

	for (unsigned i = 0; i < places; i++) {
		struct nic_note note = notes[i];

		if (!note.number || note.number != note.number_again ||
		    note.occasion >= NIC_OCCASION_COUNT)
			continue;
		note.time = bounded_time(note.time);
		note.host[sizeof(note.host) - 1] = note.rail[sizeof(note.rail) - 1] = '\0';
		nic_change_tame(&note.change);
		notes[count++] = note;
	}
	return count;
}
