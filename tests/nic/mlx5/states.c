/* A queue pair's states, and the attributes that each step needs and allows: ibv_modify_qp(3). */
#include "tests/nic/mlx5/cq.h"
#include "tests/nic/mlx5/events.h"
#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/mlx5/requester.h"
#include "tests/nic/mlx5/route.h"

enum { TIMER_MOST = 31, RETRIES_MOST = 7 };

static const struct step {
	enum ibv_qp_type type;
	enum ibv_qp_state from, to;
	int needed, allowed;
} steps[] = {
	{IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0},
	{IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
	{IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY},
	{IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_QKEY},
	{IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT,
	 IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
	{IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0,
	 IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
	{IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
	 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
		 IBV_QP_MIN_RNR_TIMER,
	 IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
	{IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
	 IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		 IBV_QP_TIMEOUT,
	 IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
	{IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
};

static void check_step(const struct card_qp *qp, enum ibv_qp_state to, int mask)
{
	if ((to == IBV_QPS_ERR || to == IBV_QPS_RESET) && !mask)
		return;
	for (const struct step *step = steps; step < steps + sizeof(steps) / sizeof(*steps);
	     step++) {
		if (step->type != qp->type || step->from != qp->state || step->to != to)
			continue;
		if (step->needed & ~mask || mask & ~(step->needed | step->allowed))
			fatal("ibv_modify_qp to state %d lacks the attributes %#x, and may not "
			      "have %#x",
			      to, step->needed & ~mask, mask & ~(step->needed | step->allowed));
		return;
	}
	fatal("ibv_modify_qp cannot go from state %d to %d with the attributes %#x", qp->state, to,
	      mask);
}

static void check_values(const struct port *port, const struct ibv_qp_attr *attr, int mask)
{
	const struct {
		int bit;
		const char *name;
		uint64_t value, least, most;
	} ranges[] = {
		{IBV_QP_PORT, "port_num", attr->port_num, 1, 1},
		{IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0, port->roce ? 0 : PKEYS - 1},
		{IBV_QP_PATH_MTU, "path_mtu", attr->path_mtu, IBV_MTU_256, port->mtu},
		{IBV_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, 2, PSN_MASK},
		{IBV_QP_RQ_PSN, "rq_psn", attr->rq_psn, 0, PSN_MASK},
		{IBV_QP_SQ_PSN, "sq_psn", attr->sq_psn, 0, PSN_MASK},
		{IBV_QP_TIMEOUT, "timeout", attr->timeout, 0, TIMER_MOST},
		{IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 0, TIMER_MOST},
		{IBV_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 0, RETRIES_MOST},
		{IBV_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry, 0, RETRIES_MOST},
		{IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0, CARD_READS},
		{IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
		 CARD_READS},
	};

	for (size_t i = 0; i < sizeof(ranges) / sizeof(*ranges); i++) {
		if (mask & ranges[i].bit &&
		    (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most))
			fatal("ibv_modify_qp: %s is %lu, and must be from %lu to %lu",
			      ranges[i].name, ranges[i].value, ranges[i].least, ranges[i].most);
	}
}

static void take_values(struct pair *pair, const struct ibv_qp_attr *attr, int mask)
{
	struct card_qp *qp = pair->shared;

	if (mask & IBV_QP_PKEY_INDEX)
		qp->pkey_index = attr->pkey_index;
	if (mask & IBV_QP_QKEY)
		qp->qkey = attr->qkey;
	if (mask & IBV_QP_ACCESS_FLAGS)
		qp->access = attr->qp_access_flags;
	if (mask & IBV_QP_SQ_PSN)
		pair->next_psn = attr->sq_psn;
	/* Each of these two comes only with the rest of its step. */
	if (mask & IBV_QP_DEST_QPN) {
		qp->peer = attr->dest_qp_num;
		qp->mtu = attr->path_mtu;
		qp->expected_psn = attr->rq_psn;
		qp->reads = attr->max_dest_rd_atomic;
	}
	if (mask & IBV_QP_TIMEOUT) {
		pair->timeout = attr->timeout;
		pair->retry_count = attr->retry_cnt;
		pair->rnr_retry = attr->rnr_retry;
		pair->reads = attr->max_rd_atomic;
	}
}

void pair_break(const struct nic *nic, struct card_qp *qp)
{
	if (qp->state == IBV_QPS_ERR)
		return;
	qp->state = IBV_QPS_ERR;
	receives_flush(nic, qp);
	if (qp->shares_receives)
		events_raise(nic, qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void reset(struct pair *pair)
{
	requester_cancel(pair);
	receives_flush(pair->nic, pair->shared);
	completions_discard(pair->verbs.recv_cq, pair->verbs.qp_num);
	completions_discard(pair->verbs.send_cq, pair->verbs.qp_num);
	pair->sends = pair->unreported = 0;
}

static int modify(struct pair *pair, const struct ibv_qp_attr *attr, int mask)
{
	struct card_qp *qp = pair->shared;
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp->state;

	/* A peer may have broken it, which its owner could not know. */
	if (qp->state == IBV_QPS_ERR && pair->verbs.state != IBV_QPS_ERR && to == IBV_QPS_RTS)
		return EINVAL;
	check_step(qp, to, mask & ~IBV_QP_STATE);
	check_values(&pair->nic->file->port, attr, mask);

	int error = mask & IBV_QP_AV ? route_make(pair->nic, &attr->ah_attr, &qp->route) : 0;

	if (error)
		return error;
	take_values(pair, attr, mask);
	if (to == IBV_QPS_ERR)
		pair_break(pair->nic, qp);
	if (to == IBV_QPS_RESET)
		reset(pair);
	qp->state = pair->verbs.state = to;
	return 0;
}

int mlx5_modify_qp(struct ibv_qp *verbs, const struct ibv_qp_attr *attr, int mask)
{
	struct pair *pair = pair_of(verbs);

	nic_enter(pair->nic);

	int error = modify(pair, attr, mask);

	nic_leave(pair->nic);
	if (error)
		errno = error;
	return error;
}
