/*
 * What libfabric has added since 1.17, under names of our own. With these, a binary built on
 * 1.17's headers makes full use of a newer library. An older one refuses them cleanly.
 */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#define API_WITH_DMABUF FI_VERSION(1, 20)
#define REGISTER_DMABUF (UINT64_C(1) << 40)

enum {
	OPTION_CUDA_API_PERMITTED = 10,
	OPTION_SHARED_MEMORY_PERMITTED = 11,
	OPTION_MAX_MESSAGE_SIZE = 12,

	OPTIONS_OF_EFA = -(0xefa << 16),
	OPTION_EFA_EMULATED_WRITE = OPTIONS_OF_EFA + 2,
	OPTION_EFA_WRITE_IN_ORDER = OPTIONS_OF_EFA + 6,
};

/* With REGISTER_DMABUF, this takes the place of fi_mr_attr's I/O vector. */
struct dmabuf_range {
	int fd;
	uint64_t offset;
	size_t size;
	void *base;
};

/* A library reads as much of fi_mr_attr as the API version that it was asked for has. */
struct roomy_mr_attr {
	struct fi_mr_attr attr;
	void *later_fields[8];
};

#ifdef FI_MR_DMABUF
_Static_assert(REGISTER_DMABUF == FI_MR_DMABUF &&
		       sizeof(struct dmabuf_range) == sizeof(struct fi_mr_dmabuf) &&
		       (int)OPTION_CUDA_API_PERMITTED == FI_OPT_CUDA_API_PERMITTED &&
		       (int)OPTION_SHARED_MEMORY_PERMITTED == FI_OPT_SHARED_MEMORY_PERMITTED,
	       "libfabric's numbers differ");
#endif
