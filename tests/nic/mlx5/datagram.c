#include "tests/nic/mlx5/datagram.h"

#include <endian.h>
#include <netinet/ip.h>
#include <stdlib.h>

#include "tests/nic/mlx5/route.h"

#define USE_OWN_QKEY 0x80000000U

/* As it lands in a receive. */
struct packet {
	union {
		struct ibv_grh grh;
		struct {
			char undefined[sizeof(struct ibv_grh) - sizeof(struct iphdr)];
			struct iphdr ip;
		};
	};
	char payload[4096];
};

static const struct route *route_of(const struct request *request)
{
	return &((const struct route_handle *)request->wr.wr.ud.ah)->route;
}

static void write_header(struct packet *packet, const struct route *route)
{
	const struct ibv_global_route *global = &route->attr.grh;

	memset(&packet->grh, 0xa5, sizeof(packet->grh));
	if (route->source.roce_version == 2 && gid_is_ipv4(&global->dgid)) {
		packet->ip = (struct iphdr){.version = 4, .ihl = 5, .tos = global->traffic_class};
		memcpy(&packet->ip.saddr, route->source.gid.raw + 12, 4);
		memcpy(&packet->ip.daddr, global->dgid.raw + 12, 4);
	} else if (route->attr.is_global) {
		packet->grh = (struct ibv_grh){
			.version_tclass_flow =
				htobe32(6U << 28 | (unsigned)global->traffic_class << 20),
			.hop_limit = global->hop_limit,
			.sgid = route->source.gid,
			.dgid = global->dgid,
		};
	}
}

static bool accepts(const struct nic *to, const struct card_qp *target,
		    const struct request *request)
{
	const struct pair *pair = request->pair;
	uint32_t qkey = request->wr.wr.ud.remote_qkey;

	return target && target->type == IBV_QPT_UD &&
	       (target->state == IBV_QPS_RTR || target->state == IBV_QPS_RTS) &&
	       target->qkey == (qkey & USE_OWN_QKEY ? pair->shared->qkey : qkey) &&
	       partitions_match(pair->nic, pair->shared->pkey_index, to, target->pkey_index) &&
	       request->length <= mtu_bytes(to->file->port.mtu) && receives_ready(to, target);
}

static void receive(const struct nic *to, const struct card_qp *target, struct request *request)
{
	const struct route *route = route_of(request);
	struct packet packet;
	struct ibv_wc wc = {
		.opcode = IBV_WC_RECV,
		.byte_len = (uint32_t)sizeof(packet.grh) + request->length,
		.imm_data = request->wr.imm_data,
		.src_qp = request->pair->verbs.qp_num,
		.wc_flags = (route->attr.is_global ? IBV_WC_GRH : 0U) |
			    (request_has_imm(request) ? IBV_WC_WITH_IMM : 0U),
		.pkey_index = target->pkey_index,
		.slid = (uint16_t)request->pair->nic->file->port.lid,
		.sl = route->attr.sl,
	};

	write_header(&packet, route);
	memcpy(packet.payload, request_memory(request), request->length);
	receives_fill(to, target, wc, &packet);
}

static bool lost_by_chance(const struct nic *from)
{
	static unsigned short seed[3] = {4, 5, 6};

	return (uint64_t)nrand48(seed) % 100 < from->file->controls.datagram_loss;
}

static bool deliver(struct request *request)
{
	const struct nic *from = request->pair->nic, *to = route_end(route_of(request), from);

	if (!to || !link_carries(from, to) || lost_by_chance(from))
		return false;
	nic_lock(to);

	const struct card_qp *target = card_find_qp(to, request->wr.wr.ud.remote_qpn);
	bool accepted = accepts(to, target, request);

	if (accepted)
		receive(to, target, request);
	nic_unlock(to);
	return accepted;
}

void datagram_send(struct request *request)
{
	const struct pair *pair = request->pair;
	struct nic_file *file = pair->nic->file;

	if (!request->wr.wr.ud.ah || request->wr.wr.ud.ah->pd != pair->verbs.pd)
		fatal("a datagram needs an address handle of its own protection domain");
	if (request->length > mtu_bytes(file->port.mtu))
		fatal("a datagram of %u bytes exceeds the MTU of %u", request->length,
		      mtu_bytes(file->port.mtu));
	if (pair->shared->state == IBV_QPS_ERR) {
		request_end(request, IBV_WC_WR_FLUSH_ERR);
		return;
	}
	file->counters.datagram_service_level = route_of(request)->attr.sl;
	file->counters.datagram_traffic_class = route_of(request)->attr.grh.traffic_class;
	file->counters.datagrams_lost += !deliver(request);
	request_end(request, IBV_WC_SUCCESS);
}
