/*
 * A write that is stuck on a dead rail can land whenever the rail heals, and nothing but closing
 * the endpoint that it aims at will stop it. That is the fence. Each one begins a new epoch of that
 * rail's target, at a new address, which all who write to it are told.
 */
#pragma once

#include "plugin/transfer/hub.h"

/* The receiver's side. */
void fence_announce_targets(struct partner *partner);
/*
 * Tells all partners of the targets that are new. That waits for a poll, so that an abort, which
 * abandons one receive after another, needs one fence and not one for each.
 */
void fence_announce_epochs(struct hub *hub);
/* Frees the addresses of old targets for use, once every peer has heard that they are gone. */
void fence_forget_old_targets(struct hub *hub);
void fence_all_rails(struct hub *hub);
bool fence_take_request(struct partner *partner, const struct record *record);
bool fence_take_writer(struct partner *partner, const struct record *record);
void fence_reopen_missing(struct hub *hub);

/* The sender's side. It writes no more to that rail until the next epoch. False if it had asked. */
bool fence_request(struct partner *partner, uint8_t remote);
bool fence_take_epoch(struct partner *partner, const struct record *record);
/* Where a target takes writes only from writers that it knows, tells the peer of this rail's. */
bool fence_writer_is_known(struct partner *partner, struct rail *rail);

void fence_note_renewal(struct rail *rail, enum endpoint role);
