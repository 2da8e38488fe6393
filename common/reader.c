#include "common/reader.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/tame.h"
#include "nanoseconds.h"
#include "order.h"
#include "plugin/util/parse.h"

/* A writer spoils a read at most once a heartbeat, and a read takes microseconds. */
enum { READ_ATTEMPTS = 4 };

int64_t state_now(void)
{
	return clock_ns(CLOCK_REALTIME);
}

const char *state_dir_from_environment(void)
{
	static char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", getenv("RAILSCOPE_STATE_DIR") ?: "");
	return directory_parse(copy, STATE_DIR_DEFAULT);
}

/*
 * Version 1's header ends before the provider errors. Its tables are the first of version 2's, and
 * lie that many bytes earlier.
 */
#define VERSION_1_LACKS \
	(sizeof(struct state_header) - offsetof(struct state_header, provider_errors))

_Static_assert(VERSION_1_LACKS % STATE_SLOT_ALIGNMENT == 0, "the versions' padding would differ");

/* A state file that is open. */
struct file {
	int fd;
	size_t bytes;
	size_t header_lacks; /* bytes; known once the header has been read */
};

/* `offset` is in struct state_file, and past its header. */
static bool read_part(const struct file *file, size_t offset, void *into, size_t bytes)
{
	return pread(file->fd, into, bytes, (off_t)(offset - file->header_lacks)) == (ssize_t)bytes;
}

#define READ_TABLE(file, table, into, count) \
	read_part(file, offsetof(struct state_file, table), into, (count) * sizeof((into)[0]))

/* Of a struct that lies at `start`. */
#define READ_ARRAY(file, start, owner, array, count) \
	read_part(file, (start) + offsetof(__typeof__(*(owner)), array), (owner)->array, \
		  (count) * sizeof((owner)->array[0]))

static enum skip_reason read_header(struct file *file, struct state_header *header)
{
	/* Another version may have a shorter header, so its first fields are judged first. */
	ssize_t got = pread(file->fd, header, sizeof(*header), 0);

	if (got < 0)
		return SKIP_UNREADABLE;
	if ((size_t)got < offsetof(struct state_header, self))
		return SKIP_TRUNCATED;
	if (header->magic != STATE_MAGIC)
		return SKIP_CORRUPT;
	if (header->version != 1 && header->version != STATE_VERSION)
		return SKIP_OTHER_VERSION;
	file->header_lacks = header->version == 1 ? VERSION_1_LACKS : 0;

	size_t file_bytes = header->version == 1
				    ? offsetof(struct state_file, abort) - VERSION_1_LACKS
				    : sizeof(struct state_file);

	if ((size_t)got < sizeof(*header) || file->bytes < file_bytes)
		return SKIP_TRUNCATED;
	if (file->bytes > file_bytes)
		return SKIP_OVERSIZED;
	if (header->file_bytes != file_bytes || header->rail_count > STATE_RAILS ||
	    header->rail_slot_count > STATE_RAIL_SLOTS ||
	    header->comm_slot_count > STATE_COMM_SLOTS)
		return SKIP_CORRUPT;
	if (header->version == 1)
		memset((char *)header + sizeof(*header) - VERSION_1_LACKS, 0, VERSION_1_LACKS);
	return SKIP_NONE;
}

static bool read_tables(const struct file *file, struct state_snapshot *into)
{
	const struct state_header *header = &into->header;
	uint32_t named = MIN(header->comm_slot_count, STATE_NAMED_COMMS);
	struct state_comm_slot again[STATE_NAMED_COMMS];

	if (!READ_TABLE(file, rails, into->rails, header->rail_count) ||
	    !READ_TABLE(file, rail_slots, into->rail_slots, header->rail_slot_count) ||
	    !READ_TABLE(file, comm_slots, into->comm_slots, header->comm_slot_count) ||
	    !READ_TABLE(file, comm_slots, again, named))
		return false;
	for (uint32_t i = 0; i < named; i++) {
		uint64_t *generation = &into->comm_slots[i].generation;

		if (*generation % 2 || *generation != again[i].generation)
			*generation = 0;
	}
	return true;
}

static enum skip_reason read_survey(const struct file *file, uint64_t number,
				    struct state_survey *survey)
{
	size_t start = offsetof(struct state_file, surveys) + number % 2 * sizeof(*survey);

	if (!read_part(file, start, survey, offsetof(struct state_survey, waits)))
		return SKIP_TRUNCATED;
	if (survey->wait_count > STATE_WAITS || survey->path_count > STATE_PATHS)
		return SKIP_CORRUPT;
	if (!READ_ARRAY(file, start, survey, waits, survey->wait_count) ||
	    !READ_ARRAY(file, start, survey, paths, survey->path_count))
		return SKIP_TRUNCATED;
	return SKIP_NONE;
}

static enum skip_reason read_activity(const struct file *file, uint64_t number,
				      struct state_activity *activity)
{
	size_t start = offsetof(struct state_file, activities) + number % 2 * sizeof(*activity);

	if (!read_part(file, start, activity, offsetof(struct state_activity, rails)))
		return SKIP_TRUNCATED;
	if (activity->rail_count > ACTIVITY_RAILS || activity->comm_count > ACTIVITY_COMMS ||
	    activity->collectives_count > ACTIVITY_COMMS)
		return SKIP_CORRUPT;
	return READ_ARRAY(file, start, activity, rails, activity->rail_count) &&
			       READ_ARRAY(file, start, activity, comms, activity->comm_count) &&
			       READ_ARRAY(file, start, activity, collectives,
					  activity->collectives_count)
		       ? SKIP_NONE
		       : SKIP_TRUNCATED;
}

static enum skip_reason read_abort(const struct file *file, struct state_abort *abort)
{
	size_t start = offsetof(struct state_file, abort);

	if (!read_part(file, start, abort, offsetof(struct state_abort, waits)))
		return SKIP_TRUNCATED;
	if (abort->wait_count > STATE_WAITS)
		return SKIP_CORRUPT;
	return READ_ARRAY(file, start, abort, waits, abort->wait_count) ? SKIP_NONE
									: SKIP_TRUNCATED;
}

static enum skip_reason read_later_tables(const struct file *file, struct state_snapshot *snapshot)
{
	memset(&snapshot->activity, 0, offsetof(struct state_activity, rails));
	memset(&snapshot->abort, 0, offsetof(struct state_abort, waits));
	if (snapshot->header.version == 1)
		return SKIP_NONE;
	return read_activity(file, snapshot->header.survey_count, &snapshot->activity)
		       ?: read_abort(file, &snapshot->abort);
}

static enum skip_reason read_once(struct file *file, struct state_snapshot *snapshot)
{
	const struct state_header *header = &snapshot->header;
	struct state_header after;
	enum skip_reason reason = read_header(file, &snapshot->header);

	if (reason)
		return reason;
	if (!read_tables(file, snapshot))
		return SKIP_TRUNCATED;
	reason = read_survey(file, header->survey_count, &snapshot->survey)
			 ?: read_later_tables(file, snapshot);

	/* What looks corrupt may only have been overtaken by its writer. */
	if (read_header(file, &after) || after.survey_count != header->survey_count ||
	    after.rail_count != header->rail_count || after.self.process != header->self.process)
		return SKIP_CHANGING;
	return reason;
}

static int by_number(const void *a, const void *b)
{
	const struct state_event *x = a, *y = b;

	return ORDER(x->number, y->number);
}

static bool read_events(const struct file *file, struct state_snapshot *snapshot)
{
	if (!READ_TABLE(file, events, snapshot->events, STATE_EVENTS))
		return false;
	for (uint32_t place = 0; place < STATE_EVENTS; place++) {
		struct state_event entry = snapshot->events[place];

		if (entry.number && entry.number == entry.number_again &&
		    (entry.number - 1) % STATE_EVENTS == place)
			snapshot->events[snapshot->event_count++] = entry;
	}
	qsort(snapshot->events, snapshot->event_count, sizeof(snapshot->events[0]), by_number);
	return true;
}

static bool read_nic_notes(const struct file *file, struct state_snapshot *snapshot)
{
	snapshot->nic_note_count = snapshot->header.version == 1 ? 0 : NIC_NOTES;
	return READ_TABLE(file, nic_notes, snapshot->nic_notes, snapshot->nic_note_count);
}

static enum liveness judge_liveness(const struct state_header *header, bool locked, int64_t now)
{
	if (header->exited)
		return LIVENESS_EXITED;
	if (!locked)
		return LIVENESS_KILLED;
	if (state_has_comms(header) && now - header->heartbeat > STATE_STOPPED_AFTER_NS)
		return LIVENESS_STOPPED;
	return LIVENESS_RUNNING;
}

/* Slurm sends SIGCONT before it ends a job, so a stopped rank runs for a moment more. */
static bool woke_to_end(const struct state_header *header)
{
	int64_t awake = header->heartbeat - header->thawed_at;

	return header->thawed_at && header->exit_status != 1 &&
	       awake < MIN(header->thawed_at - header->frozen_at, 60 * NS_PER_S);
}

static bool has_own_name(const char *path, uint64_t process)
{
	const char *slash = strrchr(path, '/');
	char own[32];

	snprintf(own, sizeof(own), STATE_FILE_NAME_FORMAT, process);
	return !strcmp(slash ? slash + 1 : path, own);
}

enum skip_reason state_read_file(int fd, bool wants_events, struct state_snapshot *snapshot)
{
	enum skip_reason reason = SKIP_CHANGING;
	struct stat status;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		return SKIP_NOT_A_FILE;

	/*
	 * Both come before the header. Otherwise a process that exits meanwhile would pass for
	 * killed, and a delay of ours for a standstill of its heartbeat.
	 */
	bool locked = state_file_lock(fd) == STATE_LOCK_HELD;
	struct file file = {.fd = fd, .bytes = (size_t)status.st_size};

	snapshot->read_at = state_now();
	for (int attempt = 0; attempt < READ_ATTEMPTS && reason == SKIP_CHANGING; attempt++)
		reason = read_once(&file, snapshot);
	if (reason)
		return reason;
	snapshot->event_count = snapshot->nic_note_count = 0;
	if (wants_events && !(read_events(&file, snapshot) && read_nic_notes(&file, snapshot)))
		return SKIP_TRUNCATED;
	if (!snapshot_tame(snapshot))
		return SKIP_CORRUPT;
	snapshot->owner = status.st_uid;
	snapshot->bytes = (size_t)status.st_blocks * S_BLKSIZE;
	snapshot->liveness = judge_liveness(&snapshot->header, locked, snapshot->read_at);
	snapshot->in_place = locked || (snapshot->header.inode == status.st_ino &&
					snapshot->header.device == status.st_dev);
	snapshot->was_stopped =
		liveness_has_ended(snapshot->liveness) && woke_to_end(&snapshot->header);
	snapshot->abridged = false;
	return SKIP_NONE;
}

/* Returns SKIP_UNREADABLE with errno set. */
static enum skip_reason read_file(int dir, const char *name, const struct state_visitor *visitor,
				  struct state_snapshot *snapshot)
{
	struct stat status;

	/* Merely opening a device or a FIFO has effects. The flags cover a swap after this look. */
	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW))
		return SKIP_UNREADABLE;
	if (!S_ISREG(status.st_mode))
		return SKIP_NOT_A_FILE;
	if (visitor->admits && !visitor->admits(visitor->context, status.st_uid))
		return SKIP_OVER_LIMIT;

	int fd = openat(dir, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return SKIP_UNREADABLE;

	enum skip_reason reason = state_read_file(fd, visitor->wants_events, snapshot);

	close(fd);
	if (!reason && !visitor->takes_any_name &&
	    !has_own_name(name, snapshot->header.self.process))
		return SKIP_DUPLICATE;
	return reason;
}

static void visit(int dir, const char *name, const struct state_visitor *visitor,
		  struct state_snapshot *snapshot)
{
	enum skip_reason reason = read_file(dir, name, visitor, snapshot);
	bool removed_meanwhile = reason == SKIP_UNREADABLE && errno == ENOENT;

	if (!reason)
		visitor->found(visitor->context, name, snapshot);
	else if (!removed_meanwhile)
		visitor->skipped(visitor->context, name, reason);
}

static bool has_suffix(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot && !strcmp(dot, STATE_FILE_SUFFIX);
}

static int visit_path(const char *path, const struct state_visitor *visitor,
		      struct state_snapshot *snapshot)
{
	DIR *dir = opendir(path);

	if (!dir && errno == ENOTDIR && has_suffix(path)) {
		visit(AT_FDCWD, path, visitor, snapshot);
		return 0;
	}
	if (!dir)
		return errno;
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (has_suffix(entry->d_name))
			visit(dirfd(dir), entry->d_name, visitor, snapshot);
	closedir(dir);
	return 0;
}

struct state_snapshot *snapshot_new(void)
{
	return aligned_alloc(_Alignof(struct state_snapshot), sizeof(struct state_snapshot));
}

int state_scan(const char *path, const struct state_visitor *visitor)
{
	struct state_snapshot *snapshot = snapshot_new();

	if (!snapshot)
		return ENOMEM;

	int error = visit_path(path, visitor, snapshot);

	free(snapshot);
	return error;
}
