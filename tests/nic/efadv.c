/* What each generation of EFA can do. */
#include "tests/nic/efadv.h"

#include "tests/nic/device.h"

enum { RECEIVE_SGES = 3, RECEIVE_DESCRIPTORS = 32768 };

int efadv_query_device(struct ibv_context *ibvctx, struct efadv_device_attr *attr, uint32_t inlen)
{
	const struct device *device = device_of(ibvctx);
	uint32_t caps = EFADV_DEVICE_ATTR_CAPS_RDMA_READ | EFADV_DEVICE_ATTR_CAPS_RNR_RETRY |
			EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID;

	if (device->vendor != AMAZON)
		return EOPNOTSUPP;
	if (device->part > EFA_FIRST)
		caps |= CAPS_RDMA_WRITE;
	if (device->part > EFA_FIRST && !device->nic->file->controls.old_firmware)
		caps |= CAPS_UNSOLICITED_WRITE_RECV;
	memset(attr, 0, inlen);
	*attr = (struct efadv_device_attr){
		.max_sq_wr = SQ_DEPTH_MAX,
		.max_rq_wr = RECEIVE_DESCRIPTORS,
		.max_sq_sge = EFA_SEND_SGES,
		.max_rq_sge = RECEIVE_SGES,
		.inline_buf_size = EFA_INLINE_BYTES,
		.device_caps = caps,
		.max_rdma_size = 1U << 30,
	};
	return 0;
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	(void)op;
	if (flags & ORDER_RETURN_CAPS && nic_of(qp->context)->file->controls.reports_order)
		return ORDER_ALIGNED_128_BYTES;
	return 0;
}
