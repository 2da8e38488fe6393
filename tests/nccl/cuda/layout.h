/*
 * What NCCL 2.14.3 hands to its kernels. These layouts are private to that release. Fields that the
 * stand-in does not read are padding here.
 */
#ifndef RAILSCOPE_TESTS_CUDA_LAYOUT_H
#define RAILSCOPE_TESTS_CUDA_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

enum protocol { PROTOCOL_LL, PROTOCOL_LL128, PROTOCOL_SIMPLE, PROTOCOL_COUNT };
enum purpose { FOR_COLLECTIVES, FOR_TRANSFERS, PURPOSE_COUNT };
enum { FIFO_STEPS = 8, CHANNELS_MAX = 32 };

/* A queue between the kernel and NCCL's progress thread, which is what calls the plugin. */
struct fifo {
	char *buffers[PROTOCOL_COUNT];
	_Atomic uint64_t *produced;
	_Atomic uint64_t *consumed;
	char padding[24];
	_Atomic int *sizes;
	_Atomic int *offsets; /* NULL unless peers share the buffer */
	uint64_t step;
	char more_padding[8];
};

struct gpu_peer {
	struct fifo out[PURPOSE_COUNT];
	struct fifo in[PURPOSE_COUNT];
};

struct gpu_channel {
	struct gpu_peer *peers;
	int previous_rank;
	int next_rank;
	char padding[8];
	int place_in_ring;
	char more_padding[124];
	_Atomic uint32_t *batches_read;
};

struct gpu_comm {
	int rank;
	int size;
	int buffer_bytes[PROTOCOL_COUNT];
	char padding[12];
	_Atomic uint32_t *aborted;
	struct gpu_channel *channels;
};

enum transfer_kind { TRANSFER_NONE, TRANSFER_SEND, TRANSFER_RECEIVE };

struct transfer {
	int peer : 30;
	unsigned protocol : 2;
	uint8_t kind;
	char padding[3];
	uint32_t address[2]; /* the high half first */
	uint32_t bytes[2];
	uint32_t bytes_per_step;
};

struct collective {
	bool used : 1;
	const uint32_t *input;
	uint32_t *output;
	uint64_t count;
	char padding[12];
	uint8_t share; /* which part of the data is this channel's */
	uint8_t shares;
	char more_padding[10];
};

enum { BATCH_TRANSFERS = 16, BATCH_COLLECTIVES = 9 };
enum { FUNCTION_TRANSFERS = 0, FUNCTION_SIMPLE_RING_SUM_OF_UINT32 = 2932 };

/* What one channel does at a time. */
struct batch {
	union {
		int32_t next;
		uint32_t receipt; /* in the last one */
	};
	uint16_t function;
	bool last : 1;
	bool wants_receipt : 1;
	union {
		struct transfer transfers[BATCH_TRANSFERS];
		struct collective collectives[BATCH_COLLECTIVES];
	};
};

_Static_assert(sizeof(struct fifo) == 96 && sizeof(struct gpu_channel) == 160 &&
		       sizeof(struct transfer) == 28 && sizeof(struct batch) == 512,
	       "a layout differs from NCCL's");

#endif
