/*
 * Evidence: snapshots of state files, packed for the exporter's answers, for its store on disk, and
 * for `railscope why --save`. Unlike a copy of a state file, a snapshot says whether its process
 * ran.
 *
 *   evidence = EVIDENCE_MAGIC, record...
 *   record   = struct record_head, payload
 *   payload  = struct host_report | struct pack_label, deflate(section...)
 *   section  = struct section_head, elements
 *
 * A host's report comes before its processes. Numbers are little-endian. A reader skips the records
 * and sections that it does not know, and reads the missing end of a shorter struct as zeros, so
 * later versions may add to any of them.
 */
#pragma once

#include <glib.h>

#include "common/reader.h"

#define EVIDENCE_MAGIC	      "RLSEVID1"
#define EVIDENCE_CONTENT_TYPE "application/vnd.railscope.evidence"
#define EVIDENCE_ROUTE	      "/evidence"

enum {
	EVIDENCE_MAGIC_BYTES = sizeof(EVIDENCE_MAGIC) - 1,
	PACK_BYTES_MOST = 16 * 1024, /* of an abridged process's record */
	ANSWER_PROCESSES_MOST = 512,
};

enum pack_kind { RECORD_HOST = 1, RECORD_PROCESS };

struct record_head {
	uint32_t kind;
	uint32_t bytes;
};

/* What came of asking one host. */
struct host_report {
	char name[256];	      /* as it was asked for; in an exporter's own answer, its host name */
	char error[256];      /* why it gave no answer, or none that is whole */
	uint32_t skipped[16]; /* files, by enum skip_reason */
};

/* All that the store needs to know of a process, without unpacking it. */
struct pack_label {
	uint64_t process;
	int64_t read_at;
	int64_t last_life;
	uint32_t owner;
	uint32_t unpacked_bytes;
	uint8_t liveness;
	uint8_t in_place;
	uint8_t was_stopped;
	uint8_t abridged;
	uint8_t reserved[4];
	char job_id[JOB_ID_BYTES];
};

GByteArray *evidence_new(void);
void pack_host(GByteArray *evidence, const struct host_report *report);
void pack_snapshot(GByteArray *evidence, const struct state_snapshot *snapshot);
/* Leaves out what tells the least, until the record is within PACK_BYTES_MOST. */
void pack_abridged(GByteArray *evidence, const struct state_snapshot *snapshot);

struct evidence_visitor {
	void (*host)(void *context, const struct host_report *report);
	/* The snapshot is as tame as the reader's, and lasts until this returns. */
	void (*process)(void *context, const struct state_snapshot *snapshot);
	void *context;
};

bool is_evidence(const void *bytes, size_t size);
/* Returns false if any of it is damaged or cut off, having visited what is whole. */
bool evidence_read(const void *bytes, size_t size, const struct evidence_visitor *visitor);

/* The plugin keeps only the start of a long id, and the user gives all of it. */
static inline bool is_job(const char kept[JOB_ID_BYTES], const char *job_id)
{
	return !strncmp(kept, job_id, JOB_ID_BYTES - 1);
}

/* When it last showed that it ran. */
static inline int64_t last_life(const struct state_header *header)
{
	return MAX(MAX(header->heartbeat, header->started), header->exited);
}
