/*
 * Latency, message rate and bandwidth by size. A trial is one fresh pair of processes that takes
 * one subject through every size. The leader times, and receives the streams; the follower obeys.
 */
#pragma once

#include "common/text.h"

enum { SIZES_MAX = 64, SUBJECTS_MAX = 8, RUNS_MAX = 99, TURNS_MAX = 200 };
enum { SWEEP_BYTES_MAX = 1 << 30, CONNECTIONS_MAX = 64 };

struct trial;

/* A way to move messages. These run in a rank's own process, and end it if they fail. */
struct driver {
	void *(*open)(const struct trial *trial, struct text *description);
	/* `left` counts this one, and those that follow it at once. */
	void (*round_trip)(void *self, size_t size, uint64_t left);
	void (*echo)(void *self, size_t size, uint64_t count);
	/* Returns how many messages arrived wrong. Only one for each slot can be verified. */
	uint64_t (*stream)(void *self, size_t size, uint64_t count, bool verify);
	void (*close)(void *self);
};

extern const struct driver plugin_driver;
extern const struct driver bare_driver;
extern const struct driver bare_threaded_driver;

/* What is measured. The first is compared with each of the others. */
struct subject {
	const char *label;
	const struct driver *driver;
	const char *plugin;
	const char *setting; /* NAME=VALUE for its environment, or NULL */
};

struct sweep {
	struct subject subjects[SUBJECTS_MAX];
	unsigned subject_count;
	uint64_t sizes[SIZES_MAX];
	unsigned size_count;
	bool skips_latency;
	bool skips_stream;
	bool as_in_ring;
	bool eager;
	bool on_gpu;
	int window;
	int connections;
	int group;
	int runs;
	int iterations; /* or 0, for as many as fill `time` */
	int64_t time;
	int64_t timeout;
	int abi;
	int device;
	int cpus[2]; /* the leader's and the follower's; -1 leaves it to the scheduler */
};

enum reading {
	READING_LATENCY_NS, /* one way: half of the median round trip */
	READING_LATENCY_P99_NS,
	READING_MESSAGES_PER_SECOND,
	READING_COUNT,
};

struct figures {
	unsigned turns;
	uint64_t wrong;
	double by_turn[READING_COUNT][TURNS_MAX]; /* NAN for what was not measured */
};

struct outcome {
	struct text description;
	struct figures by_size[SIZES_MAX];
};

struct trial {
	const struct sweep *sweep;
	const struct subject *subject;
	bool leads;
	int channel; /* to the other rank */
	int turns;   /* to the command, or -1 if this trial runs alone */
	struct outcome *outcome;
};

/* The body of a rank's process. `context` is its struct trial. */
int trial_run(void *context);

/* For drivers. Sends `mine` to the other rank, and gets its counterpart. */
void trial_swap(const struct trial *trial, const void *mine, void *theirs, size_t size);

/* layout.c. A stream has a slot for each message in flight. */
enum { SLOTS_MAX = 512 };

struct layout {
	size_t size, slot_bytes;
	unsigned connections, group, slots;
};

struct layout trial_layout(const struct trial *trial, size_t size);
/* The room for the slots of any size, and for one window of the largest messages. */
size_t trial_buffer_bytes(const struct trial *trial);
size_t trial_window_bytes(const struct trial *trial);
void layout_fill(const struct layout *layout, char *memory);
uint64_t layout_count_wrong(const struct layout *layout, const char *memory);

static inline size_t outcome_index(const struct sweep *sweep, int run, unsigned subject)
{
	return (size_t)run * sweep->subject_count + subject;
}

/* Returns how many messages arrived wrong. */
uint64_t sweep_report(const struct sweep *sweep, const struct outcome *outcomes, bool as_json);
