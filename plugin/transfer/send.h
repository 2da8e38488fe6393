/*
 * The sending end. Within each tag, the nth send fills the nth buffer. Both ends work that out
 * alike, so a small message need not wait for its buffer to be advertised.
 */
#pragma once

#include "plugin/transfer/request.h"

/* An advertised buffer. */
struct offer {
	struct list link;
	int32_t tag;
	uint32_t number;
	uint32_t capacity;
	uint32_t ticket;
	bool on_gpu;
	uint64_t address;
	uint64_t keys[DEVICE_RAILS_MAX]; /* by the receiver's rail */
};

struct send {
	const void *data;
	size_t size;
	int32_t tag;
	struct registration *registration;
};

/* NCCL's isend. Leaves *request alone if the send must be tried again. */
enum nccl_result send_post(struct conn *conn, const struct send *send, struct request **request);
/* Its last stripe has been delivered. */
void send_finish(struct request *request);
/* Lets go of all its work and all the caller's buffers, by the next station_settle(). */
void sender_cancel(struct conn *conn);
/* Whether the send that was last refused would be taken now. */
bool sender_would_accept(const struct conn *conn);

/* Each returns false for a record that makes no sense. */
bool send_take_keys(struct conn *conn, const struct record *record);
bool send_take_advert(struct conn *conn, const struct record *record);
bool send_take_credit(struct conn *conn, const struct record *record);
bool send_take_rekey(struct conn *conn, const struct record *record);
