/* NCCL 2.19 to 2.23 install nccl_net.h without this header, which it includes. */
/* declarations.c tests for this guard, to tell this header from the real one. */
#ifndef RAILSCOPE_TESTS_UNSHIPPED_NCCL_COMMON_H
#define RAILSCOPE_TESTS_UNSHIPPED_NCCL_COMMON_H

typedef void (*ncclDebugLogger_t)(void);

#endif
