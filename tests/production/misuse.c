/* Breaks the rule of verbs that its argument names, on a queue pair that is connected to itself. */
#include <err.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/mman.h>

enum { DEPTH = 8, INLINE_BYTES = 16, PAGE_BYTES = 4096 };

static const char *rule;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static char memory[PAGE_BYTES];

static bool breaks(const char *name)
{
	return strcmp(rule, name) == 0;
}

static void *need(void *made)
{
	if (!made)
		err(2, "a call has failed");
	return made;
}

static void modify(struct ibv_qp *qp, struct ibv_qp_attr attr, int mask)
{
	if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask))
		err(2, "ibv_modify_qp");
}

static void make_ready_to_receive(struct ibv_qp *qp, const struct ibv_port_attr *port)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = breaks("qp_access") ? 0 : IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = {.dlid = port->lid, .port_num = 1},
		.path_mtu = port->active_mtu + breaks("path_mtu"),
		.dest_qp_num = qp->qp_num,
		.rq_psn = breaks("psn"),
	};

	if (!breaks("transition"))
		modify(qp, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	attr.qp_state = IBV_QPS_RTR;
	modify(qp, attr,
	       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		       IBV_QP_MAX_DEST_RD_ATOMIC | (breaks("mask") ? 0 : IBV_QP_MIN_RNR_TIMER));
}

static struct ibv_qp *connect_to_itself(void)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {.max_send_wr = DEPTH, .max_send_sge = 1, .max_inline_data = INLINE_BYTES},
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = need(ibv_create_qp(pd, &attr));
	struct ibv_port_attr port;

	ibv_query_port(pd->context, 1, &port);
	make_ready_to_receive(qp, &port);
	if (!breaks("early_post"))
		modify(qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS},
		       IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
			       IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
	return qp;
}

static void fill_send_queue(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	struct ibv_sge part = {(uintptr_t)memory, INLINE_BYTES + breaks("inline_size"),
			       mr->lkey + breaks("local_key")};
	struct ibv_send_wr *bad,
		wr = {
			.sg_list = &part,
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = breaks("unsignalled") ? 0 : IBV_SEND_SIGNALED,
			.wr.rdma = {part.addr + PAGE_BYTES - INLINE_BYTES + breaks("bounds"),
				    mr->rkey},
		};

	if (breaks("inline_size") || breaks("inline_gpu"))
		wr.send_flags |= IBV_SEND_INLINE;
	if (breaks("inline_gpu"))
		part.addr = (uintptr_t)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int posted = 0; posted <= DEPTH; posted++) {
		if (ibv_post_send(qp, &wr, &bad) != (posted < DEPTH ? 0 : ENOMEM))
			errx(2, "the send queue does not hold just %d requests", DEPTH);
	}
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL));
	struct ibv_wc wc;

	rule = argv[argc - 1];
	pd = need(ibv_alloc_pd(need(ibv_open_device(devices[0]))));
	cq = need(ibv_create_cq(pd->context, breaks("cq_overflow") ? 1 : DEPTH, NULL, NULL, 0));

	unsigned access =
		IBV_ACCESS_LOCAL_WRITE | (breaks("mr_access") ? 0 : IBV_ACCESS_REMOTE_WRITE);
	struct ibv_mr *mr =
		need(ibv_reg_mr_iova2(pd, memory, PAGE_BYTES, (uintptr_t)memory, access));
	struct ibv_qp *qp = connect_to_itself();

	fill_send_queue(qp, mr);
	if (!breaks("cq_in_use") && (ibv_destroy_qp(qp) || ibv_poll_cq(cq, 1, &wc)))
		errx(2, "a destroyed queue pair has left completions");
	ibv_destroy_cq(cq);
	if (!breaks("pd_in_use"))
		ibv_dereg_mr(mr);
	ibv_free_device_list(devices);
	return ibv_dealloc_pd(pd);
}
