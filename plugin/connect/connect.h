#pragma once

#include "plugin/transfer/conn.h"

/*
 * NCCL's connect. It starts from an invitation and resumes from the bookmark that it leaves in its
 * place, and leaves *conn alone until the connection has reached the stage `enough`.
 */
enum nccl_result connect_step(struct hub *hub, void *handle, enum stage enough, struct conn **conn);
