/*
 * Follows each communicator's collectives through the events of NCCL's profiler interface.
 *
 * A collective is entered on the host. Its parts then start and finish in NCCL's progress thread:
 * one for each channel's transfers over the network or, with RAILSCOPE_COLLECTIVES=kernels, one for
 * each channel of its kernel. Events take no lock, and touch only private memory, which each survey
 * sums up in the state file.
 */
#pragma once

#include "plugin/telemetry/survey.h"

struct tracker;

/* Before ABI v4 only the first collective tells the id and the rank, and nothing tells the size. */
struct profiled_comm {
	int abi;
	uint64_t id;
	const char *name;
	int rank;
	int size;
};

/* As the settings and the ABI allow. */
bool follows_kernels(const struct profiled_comm *comm);

/* As NCCL describes a call. The texts last as long as its communicator. */
struct call {
	const char *function;
	const char *type;
	size_t count;
	uint64_t sequence;
	int peer;
	bool from_graph;
	bool transfers_never_end;
};

/*
 * What NCCL keeps for an event, and 0 for one that is of no interest. With PXN, NCCL hands one
 * process's handles to another, so they are numbers that can be checked, and not addresses.
 */
typedef uintptr_t event_handle;

/* NULL if too many are open, or if the settings say so. */
struct tracker *tracker_open(const struct profiled_comm *comm);
void tracker_identify(struct tracker *tracker, uint64_t id, int rank);
void tracker_close(struct tracker *tracker);

/*
 * The program has made a call, and NCCL may have to connect before it can enter the collective. Of
 * some kinds it never tells that it has, so a call counts only until its group is stopped.
 */
event_handle group_start(struct tracker *tracker);
void tracker_note_call(struct tracker *tracker, event_handle group, const struct call *call);
event_handle tracker_enter(struct tracker *tracker, const struct call *call);
event_handle part_start(event_handle collective);
/* Takes any handle, and does nothing unless it is a part's or a group's. */
void event_stop(event_handle handle);

unsigned collectives_open_count(void);
void collectives_survey(const struct draft *draft);
/* In the child of a fork. */
void collectives_disown(void);
