/* Asks the kernel for a port's state. */
#pragma once

#include "plugin/transport/verbs/port.h"
#include "plugin/util/log.h"

enum port_verdict {
	PORT_USABLE,
	PORT_DOWN,
	PORT_UNUSABLE, /* it is active, but lacks the GID or the partition key to use */
};

/*
 * `state` comes as it last was, or zeroed. It is whole afterwards only for a usable port; one that
 * is down tells its link layer. For an unusable one, `why` gets the cause and the remedy.
 */
enum port_verdict port_query(struct ibv_context *context, uint8_t port, struct port_state *state,
			     struct line *why);
