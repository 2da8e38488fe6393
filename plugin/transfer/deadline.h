/* Ends the waits that cannot end by themselves. A peer that is alive and late is waited for. */
#pragma once

#include "plugin/transfer/conn.h"

void deadlines_check(struct partner *partner);

/* The other end is no more. That fails this one now, or as soon as it has work that needs it. */
void conn_lose_peer(struct conn *conn, enum failure reason);
__attribute__((cold)) void conn_fail_for_peer(struct conn *conn);
