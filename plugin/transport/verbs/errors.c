/* What has gone wrong, in an operator's words. */
#include <errno.h>

#include "plugin/transport/memlock.h"
#include "plugin/transport/verbs/address.h"
#include "plugin/transport/verbs/iface.h"
#include "plugin/util/clock.h"
#include "plugin/util/inlining.h"

struct explanation {
	int error;
	const char *text;
};

#define OUR_MEMORY \
	"The NIC could not use a registered buffer. Check that the program did not free it, and " \
	"for GPU memory that nvidia-peermem matches the driver and that the IOMMU and PCIe ACS " \
	"let the NIC reach the GPU."
#define THEIR_MEMORY \
	"The peer's NIC could not use its receive buffer. The peer's log has the cause; for GPU " \
	"memory, check its IOMMU and PCIe ACS."
#define ODD_PACKETS \
	"The two NICs disagree about a packet. Check that the MTU is the same on both ports and " \
	"on the switches between them."
#define NIC_FAULT "The NIC or its driver has failed. Look in dmesg, and check the firmware."

static struct explanation explain_status(enum ibv_wc_status status, bool roce)
{
	switch (status) {
	case IBV_WC_RETRY_EXC_ERR:
		return (struct explanation){
			ETIMEDOUT,
			roce ? "Check that the peer's process is alive; then both cables, and the "
			       "switches' MTU and flow control for this traffic class "
			       "(NCCL_IB_TC). NCCL_IB_TIMEOUT and NCCL_IB_RETRY_CNT set the wait."
			     : "Check that the peer's process is alive; then both cables, and the "
			       "subnet manager's routes between the two ports. NCCL_IB_TIMEOUT and "
			       "NCCL_IB_RETRY_CNT set the wait."};
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return (struct explanation){
			ENOBUFS, "The peer had no receive posted. Check that its process runs."};
	case IBV_WC_WR_FLUSH_ERR:
		return (struct explanation){
			ECANCELED,
			"The NIC had stopped this queue pair. Look in dmesg for a reset."};
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
		return (struct explanation){EFAULT, OUR_MEMORY};
	case IBV_WC_REM_ACCESS_ERR:
	case IBV_WC_REM_OP_ERR:
		return (struct explanation){EACCES, THEIR_MEMORY};
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_BAD_RESP_ERR:
		return (struct explanation){EPROTO, ODD_PACKETS};
	case IBV_WC_LOC_QP_OP_ERR:
		return (struct explanation){
			ECOMM, "The NIC could not send it. Check that the port is up and still has "
			       "its address."};
	default:
		return (struct explanation){EIO, NIC_FAULT};
	}
}

static void add_ports(struct line *line, const struct verbs_iface *iface,
		      const struct remote *remote)
{
	line_add(line, "from %s (", iface->base.nic->name);
	port_address_describe(line, &iface->port.address);
	line_add(line, ")");
	if (!remote)
		return;
	line_add(line, " to ");
	port_address_describe(line, &remote->address.port);
}

static void report(struct verbs_iface *iface, const struct remote *remote, struct iface_error error)
{
	error.about = remote ? destination_of(remote, 0) : 0;
	iface->base.counters->errors++;
	iface->base.handlers->failed(iface->base.owner, &error);
}

OFF_DATA_PATH void verbs_report_completion(struct verbs_iface *iface,
					   const struct connection *outbound,
					   const struct ibv_wc *completion)
{
	static const char *const operations[] = {
		[TRAFFIC_MESSAGES] = "send", [TRAFFIC_WRITES] = "write", [TRAFFIC_READS] = "read"};
	struct explanation explanation = explain_status(completion->status, iface->base.nic->roce);
	const struct remote *remote = outbound ? outbound->remote : NULL;
	bool sent = work_id_unpack(completion->wr_id).kind == WORK_DATAGRAM_SEND;
	const char *operation = sent ? "send" : "receive";
	struct line line = {0};

	line_add(&line, "%s ", verbs.wc_status_str(completion->status));
	add_ports(&line, iface, remote);
	if (outbound) {
		operation = operations[outbound->traffic];
		line_add(&line, " after %.3f s",
			 (double)(clock_coarse() - outbound->since) / NS_PER_S);
	}
	line_add(&line, ". %s", explanation.text);
	report(iface, remote,
	       (struct iface_error){operation, explanation.error, (int)completion->vendor_err,
				    .vendor_text = line.s, .unusual = true});
}

static void add_remedy(struct line *line, const struct nic *nic, int error)
{
	if (error == ENOMEM || error == ENOSPC || error == EAGAIN) {
		line_add(line,
			 " Either locked memory has run out, or the %d queue pairs that all users "
			 "of %s share: `rdma resource show` counts those, and a smaller "
			 "NCCL_IB_QPS_PER_CONNECTION or RAILSCOPE_WORKERS takes fewer.",
			 verbs_nic(nic)->limits.max_qp, nic->name);
		memlock_explain(line);
	} else if (error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH) {
		line_add(line, " The kernel finds no neighbour or route for that address. Check it "
			       "with `ping -I`, from this port's Ethernet interface.");
	} else if (error == EPERM || error == EACCES) {
		memlock_explain(line);
	} else {
		line_add(line, " Check the port with `ibv_devinfo`, and look in dmesg.");
	}
}

OFF_DATA_PATH void verbs_report_call(struct verbs_iface *iface, const struct remote *remote,
				     const char *doing, int error)
{
	struct line line = {0};

	line_add(&line, "cannot %s ", doing);
	add_ports(&line, iface, remote);
	line_add(&line, ".");
	add_remedy(&line, iface->base.nic, error);
	/* Probing tries pairs of ports that have no route between them, and reports what it finds.
	 */
	report(iface, remote,
	       (struct iface_error){"endpoint", error, .vendor_text = line.s,
				    .unusual = error == ENOMEM || error == ENOSPC});
}

const char *verbs_error_text(int error)
{
	return strerror(-error);
}

void verbs_explain_error(struct line *line, const struct nic *nic, int error)
{
	line_add(line, "%s.", verbs_error_text(error));
	add_remedy(line, nic, -error);
}
