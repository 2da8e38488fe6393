/*
 * InfiniBand and RoCE NICs, after rdma-core's mlx5 driver. These are the calls that EFA has too,
 * which the functions of libibverbs pass on.
 */
#pragma once

#include "tests/nic/device.h"

void mlx5_open(struct ibv_context *context);
void mlx5_close(struct ibv_context *context);
void mlx5_query_device(struct ibv_device_attr *attr);
void mlx5_query_port(const struct nic *nic, struct ibv_port_attr *attr);
int mlx5_query_gid(const struct nic *nic, int index, union ibv_gid *gid);
int mlx5_query_pkey(const struct nic *nic, int index, __be16 *pkey);
int mlx5_get_async_event(struct ibv_context *context, struct ibv_async_event *event);
struct ibv_ah *mlx5_create_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr);
int mlx5_destroy_ah(struct ibv_ah *ah);
int mlx5_destroy_cq(struct ibv_cq *verbs);
int mlx5_modify_qp(struct ibv_qp *verbs, const struct ibv_qp_attr *attr, int mask);
int mlx5_destroy_qp(struct ibv_qp *verbs);
/* In the child of a fork. */
void mlx5_disown(void);
