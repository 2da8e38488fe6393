/*
 * The stages from a handle to a connection, on both sides. They advance whenever they can, in the
 * timer thread too; only accept itself must be the caller's doing.
 */
#pragma once

#include "plugin/protocol/protocol.h"

/*
 * connect.c: NCCL's connect. It starts from an invitation, and resumes from the bookmark that it
 * leaves in its place. The connection may be at any stage.
 */
enum nccl_result connect_find(struct binding *binding, void *handle, struct conn **conn);

/* listen.c */

enum nccl_result listener_open(struct binding *binding, void *handle, struct conn **listener);
/* NCCL's accept. Leaves *conn alone until one is connected. */
enum nccl_result listener_accept(struct conn *listener, struct conn **conn);
void listener_take_request(struct peer *peer, const struct control *control);
/* Closes a connection, or a listener and what that has not handed out. */
void close_conn_or_listener(struct conn *conn);

/* handshake.c */

/* Enters the first stage that needs nothing more of the caller, and gets as far as it can. */
void handshake_begin(struct conn *conn, enum stage first);
void handshakes_advance(struct peer *peer);
/* Returns false for one that makes no sense. */
bool handshake_take_response(struct peer *peer, const struct control *control);
void handshake_take_close(struct peer *peer, const struct control *control);
