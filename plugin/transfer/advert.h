/*
 * What a receiver tells its sender about its buffers, which is always in their order.
 *
 * An eager message needs no advertisement, and in a ring each would cost a packet of its own. So
 * after a run of them the receiver falls quiet: it only counts the buffers that they fill, and
 * returns their credits in batches. It speaks up again when the sender asks, or the run breaks.
 */
#pragma once

#include "plugin/transfer/receive.h"

/* For a buffer that has just been posted. */
void advert_post(struct conn *conn, const struct slot *slot);
/* For one that an eager message is about to fill. */
void advert_note_eager(struct conn *conn, const struct slot *slot);
/* Tells the sender all that was kept back, and starts the run of eager messages over. */
void adverts_resume(struct conn *conn);
/* Tells the sender its buffers' new keys on this rail. */
void adverts_rekey(struct conn *conn, const struct rail *rail);
