#include "plugin/nics/sources.h"

#include "plugin/util/numbers.h"

const struct nic_source nic_sources[] = {
	/* The widths are those of the kernel's drivers/infiniband/core/sysfs.c. */
	{NIC_LINK_DOWNS, HOME_PORT, "link_downed", 8},
	{NIC_LINK_RECOVERIES, HOME_PORT, "link_error_recovery", 8},
	{NIC_SYMBOL_ERRORS, HOME_PORT, "symbol_error", 16},
	{NIC_RECEIVE_ERRORS, HOME_PORT, "port_rcv_errors", 16},
	{NIC_INTEGRITY_ERRORS, HOME_PORT, "local_link_integrity_errors", 4},
	{NIC_REMOTE_ERRORS, HOME_PORT, "port_rcv_remote_physical_errors", 16},
	{NIC_PARTITION_ERRORS, HOME_PORT, "port_rcv_constraint_errors", 8},
	{NIC_PARTITION_ERRORS, HOME_PORT, "port_xmit_constraint_errors", 8},
	{NIC_BUFFER_OVERRUNS, HOME_PORT, "excessive_buffer_overrun_errors", 4},
	{NIC_TRANSMIT_DROPS, HOME_PORT, "port_xmit_discards", 16},
	{NIC_TRANSMIT_WAITS, HOME_PORT, "port_xmit_wait", 32},

	/* mlx5. Its queue counters have 32 bits, although sysfs prints them as 64. */
	{NIC_TIMEOUTS, HOME_DRIVER, "local_ack_timeout_err", 32},
	{NIC_UNANSWERED, HOME_DRIVER, "req_transport_retries_exceeded", 32},
	{NIC_RETRANSMISSIONS, HOME_DRIVER, "roce_adp_retrans", 32},
	{NIC_OUT_OF_SEQUENCE, HOME_DRIVER, "out_of_sequence", 32},
	{NIC_SEQUENCE_ERRORS, HOME_DRIVER, "packet_seq_err", 32},
	{NIC_SEQUENCE_ERRORS, HOME_DRIVER, "implied_nak_seq_err", 32},
	{NIC_RECEIVE_DROPS, HOME_DRIVER, "out_of_buffer", 32},
	{NIC_RECEIVE_ERRORS, HOME_DRIVER, "rx_icrc_encapsulated", 64},
	{NIC_CNPS_RECEIVED, HOME_DRIVER, "rp_cnp_handled", 64},
	{NIC_CNPS_SENT, HOME_DRIVER, "np_cnp_sent", 64},

	/* efa. Older instances have only the first. */
	{NIC_RECEIVE_DROPS, HOME_DRIVER, "rx_drops", 64},
	{NIC_RETRANSMISSIONS, HOME_DRIVER, "retrans_pkts", 64},
	{NIC_TIMEOUTS, HOME_DRIVER, "retrans_timeout_events", 64},
	{NIC_UNANSWERED, HOME_DRIVER, "unresponsive_remote_events", 64},
	{NIC_THROTTLED, HOME_DRIVER, "impaired_remote_conn_events", 64},

	/* Not rx_dropped, which also counts frames of protocols that the host does not speak. */
	{NIC_LINK_DOWNS, HOME_INTERFACE, "carrier_down_count", 32},
	{NIC_RECEIVE_ERRORS, HOME_INTERFACE, "statistics/rx_crc_errors", 64},
	{NIC_RECEIVE_ERRORS, HOME_INTERFACE, "statistics/rx_frame_errors", 64},
	{NIC_RECEIVE_DROPS, HOME_INTERFACE, "statistics/rx_missed_errors", 64},
	{NIC_TRANSMIT_DROPS, HOME_INTERFACE, "statistics/tx_dropped", 64},

	/* mlx5 */
	{NIC_SYMBOL_ERRORS, HOME_ETHTOOL, "rx_pcs_symbol_err_phy", 64},
	{NIC_SYMBOL_ERRORS, HOME_ETHTOOL, "rx_symbol_err_phy", 64},
	{NIC_CORRECTED_BITS, HOME_ETHTOOL, "rx_corrected_bits_phy", 64},
	{NIC_RECEIVE_DROPS, HOME_ETHTOOL, "rx_discards_phy", 64},
	{NIC_TRANSMIT_DROPS, HOME_ETHTOOL, "tx_discards_phy", 64},
	{NIC_PAUSES_RECEIVED, HOME_ETHTOOL, "rx_pause_ctrl_phy", 64},
	{NIC_PAUSES_SENT, HOME_ETHTOOL, "tx_pause_ctrl_phy", 64},

	/* bnxt_en */
	{NIC_PAUSES_RECEIVED, HOME_ETHTOOL, "rx_pause_frames", 64},
	{NIC_PAUSES_RECEIVED, HOME_ETHTOOL, "rx_pfc_frames", 64},
	{NIC_PAUSES_SENT, HOME_ETHTOOL, "tx_pause_frames", 64},
	{NIC_PAUSES_SENT, HOME_ETHTOOL, "tx_pfc_frames", 64},

	/* ice */
	{NIC_PAUSES_RECEIVED, HOME_ETHTOOL, "link_xoff_rx.nic", 64},
	{NIC_PAUSES_SENT, HOME_ETHTOOL, "link_xoff_tx.nic", 64},

	/* ena */
	{NIC_THROTTLED, HOME_ETHTOOL, "bw_in_allowance_exceeded", 64},
	{NIC_THROTTLED, HOME_ETHTOOL, "bw_out_allowance_exceeded", 64},
	{NIC_THROTTLED, HOME_ETHTOOL, "pps_allowance_exceeded", 64},

	{NIC_PCIE_CORRECTED_ERRORS, HOME_AER, "aer_dev_correctable", 64},
	{NIC_PCIE_UNCORRECTED_ERRORS, HOME_AER, "aer_dev_nonfatal", 64},
	{NIC_PCIE_UNCORRECTED_ERRORS, HOME_AER, "aer_dev_fatal", 64},
};

const unsigned nic_source_count = COUNT_OF(nic_sources);

_Static_assert(COUNT_OF(nic_sources) <= NIC_SOURCES_MAX, "a set of sources is one word");
