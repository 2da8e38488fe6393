/*
 * The stages from a handle to a connection, on both sides. They advance whenever they can, in the
 * timer thread too; only accept itself must be the caller's doing.
 */
#pragma once

#include "plugin/transfer/conn.h"

/* Enters the first stage that needs nothing more of the caller, and gets as far as it can. */
void handshake_begin(struct conn *conn, enum stage first);
void handshakes_advance(struct partner *partner);

/* Each returns false for a record that makes no sense. */
bool handshake_take_response(struct partner *partner, const struct record *record);
bool handshake_take_close(struct partner *partner, const struct record *record);
