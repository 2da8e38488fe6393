#include "plugin/transport/verbs/gpu.h"

#include <unistd.h>

static bool has_peer_memory_module(void)
{
	return !access("/sys/module/nvidia_peermem/version", F_OK) ||
	       !access("/sys/kernel/mm/memory_peers/nv_mem/version", F_OK) ||
	       !access("/sys/kernel/mm/memory_peers/nv_mem_nc/version", F_OK);
}

/* A driver that knows dmabufs gets as far as refusing the descriptor. */
static const char *why_no_dmabuf(struct ibv_pd *domain)
{
	if (!verbs.reg_dmabuf_mr)
		return "it needs rdma-core 34 or later";
	errno = 0;
	verbs.reg_dmabuf_mr(domain, 0, 0, 0, -1, 0);
	if (errno == EOPNOTSUPP || errno == EPROTONOSUPPORT)
		return "the NIC's driver takes no dmabuf (mlx5 does from Linux 5.12)";
	return NULL;
}

struct gpu_abilities verbs_assess_gpu(struct ibv_pd *domain)
{
	struct gpu_abilities gpu = gpu_assess();

	if (gpu.no_direct)
		return gpu;
	if (!gpu.no_dmabuf)
		gpu.no_dmabuf = why_no_dmabuf(domain);
	gpu.needs_dmabuf = !has_peer_memory_module();
	if (gpu.needs_dmabuf && gpu.no_dmabuf)
		return gpu_unable("the NIC cannot register GPU memory: load the nvidia-peermem "
				  "module, or for dmabuf use the GPU's open kernel modules, Linux "
				  "5.12 and rdma-core 34");
	return gpu;
}
