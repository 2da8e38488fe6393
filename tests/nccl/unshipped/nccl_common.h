/* NCCL 2.19 to 2.23 install nccl_net.h without this header, which it includes. */
#ifndef RAILSCOPE_TESTS_UNSHIPPED_NCCL_COMMON_H
#define RAILSCOPE_TESTS_UNSHIPPED_NCCL_COMMON_H

typedef void (*ncclDebugLogger_t)(void);

#endif
