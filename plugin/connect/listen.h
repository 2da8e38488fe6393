#pragma once

#include "plugin/transfer/conn.h"

enum nccl_result listener_open(struct hub *hub, void *handle, struct conn **listener);
/* NCCL's accept. Leaves *conn alone until one is connected. */
enum nccl_result listener_accept(struct conn *listener, struct conn **conn);
/* Refuses what it has not handed out. Follow with hub_flush(). */
void listener_close(struct conn *listener);

bool listener_take_request(struct peer *peer, const struct record *record);
