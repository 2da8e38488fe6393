/* rdma-core's libibverbs, found at run time so that a host without it can still load the plugin. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* What libibverbs does not define inline. Posts and polls go through the context's own table. */
extern struct verbs_library {
	typeof(&ibv_get_device_list) get_device_list;
	typeof(&ibv_free_device_list) free_device_list;
	typeof(&ibv_open_device) open_device;
	typeof(&ibv_close_device) close_device;
	typeof(&ibv_query_device) query_device;
	typeof(&ibv_query_port) query_port;
	typeof(&ibv_query_gid) query_gid;
	typeof(&ibv_query_pkey) query_pkey;
	typeof(&ibv_get_async_event) get_async_event;
	typeof(&ibv_ack_async_event) ack_async_event;
	typeof(&ibv_fork_init) fork_init;
	typeof(&ibv_alloc_pd) alloc_pd;
	typeof(&ibv_dealloc_pd) dealloc_pd;
	typeof(&ibv_reg_mr_iova2) reg_mr_iova2;
	typeof(&ibv_reg_dmabuf_mr) reg_dmabuf_mr; /* NULL before rdma-core 34 */
	typeof(&ibv_dereg_mr) dereg_mr;
	typeof(&ibv_create_cq) create_cq;
	typeof(&ibv_destroy_cq) destroy_cq;
	typeof(&ibv_create_srq) create_srq;
	typeof(&ibv_destroy_srq) destroy_srq;
	typeof(&ibv_create_qp) create_qp;
	typeof(&ibv_modify_qp) modify_qp;
	typeof(&ibv_destroy_qp) destroy_qp;
	typeof(&ibv_create_ah) create_ah;
	typeof(&ibv_destroy_ah) destroy_ah;
	typeof(&ibv_wc_status_str) wc_status_str;
} verbs;

/* Returns false if the library is missing or too old. */
bool verbs_load(void);
/* The cause of that and the remedy, or NULL. */
const char *verbs_why_not_loaded(void);
