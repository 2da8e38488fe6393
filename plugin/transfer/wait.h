/* Gives every wait a name, an age and a peer. */
#pragma once

#include "plugin/transfer/conn.h"

/* WAIT_NONE for one that is idle. For one that has failed, what it last waited for. */
enum wait_reason conn_wait_reason(const struct conn *conn);
int64_t conn_wait_age(const struct conn *conn, enum wait_reason reason);
bool conn_is_stuck(const struct conn *conn, int64_t age);
void conn_describe_wait(const struct conn *conn, enum wait_reason reason, struct wait *wait);
