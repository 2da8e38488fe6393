/* A job's whole life on loopback, from init to finalize, with every call of the plugin timed. */
#pragma once

#include "tools/bench/footprint.h"
#include "vocabulary.h"

/* clang-format off */
#define ENTRY_POINTS(X) \
	X(CALL_INIT,       "init") \
	X(CALL_LISTEN,     "listen") \
	X(CALL_CONNECT,    "connect") \
	X(CALL_ACCEPT,     "accept") \
	X(CALL_REGISTER,   "regMr") \
	X(CALL_ISEND,      "isend") \
	X(CALL_IRECV,      "irecv") \
	X(CALL_IFLUSH,     "iflush") \
	X(CALL_TEST,       "test") \
	X(CALL_DEREGISTER, "deregMr") \
	X(CALL_CLOSE,      "close") /* of any of the three kinds */ \
	X(CALL_FINALIZE,   "finalize")

VOCABULARY(entry_point, ENTRY_POINTS, ENTRY_POINT_COUNT)
/* clang-format on */

struct mesh {
	const char *plugin;
	const char *rails;
	int ranks;
	int comms;
	int connections; /* each way, between two ranks in one communicator */
	bool star;	 /* rank 0 is the only peer of the others */
	/* The ranks have talked before anything counts, so that a peer's costs are left out. */
	bool acquainted;
	size_t bytes; /* of the large message that each connection carries, after a small one */
	int64_t wait; /* how long receives go unanswered before the abort */
};

enum mesh_phase { MESH_OPEN, MESH_TRAFFIC, MESH_ABORT, MESH_FINALIZE, MESH_PHASE_COUNT };

struct spent {
	int64_t wall;
	int64_t cpu;
};

/* What one rank has seen. */
struct mesh_figures {
	size_t ends; /* of connections */
	struct footprint before, opened, used;
	struct spent phases[MESH_PHASE_COUNT];	 /* with the process's CPU time */
	struct spent longest[ENTRY_POINT_COUNT]; /* with the calling thread's */
};

/* Runs fresh processes, and returns their exit status. `figures` is shared, with one for each. */
int mesh_run(const struct mesh *mesh, struct mesh_figures *figures);
