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

#include "nanoseconds.h"
#include "order.h"
#include "plugin/util/parse.h"

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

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

	const char *path = trim(copy);

	if (!*path)
		return STATE_DIR_DEFAULT;
	return strcasecmp(path, "off") ? path : NULL;
}

static void clamp_time(int64_t *time)
{
	*time = bounded_time(*time);
}

static void tame_note(struct path_note *note)
{
	TERMINATE(note->rail);
	TERMINATE(note->peer_rail);
}

static void tame_provider_error(struct state_provider_error *entry)
{
	if (entry->number != entry->number_again)
		entry->number = 0;
	clamp_time(&entry->first_time);
	clamp_time(&entry->last_time);
	TERMINATE(entry->report.rail);
	TERMINATE(entry->report.operation);
	TERMINATE(entry->report.error_text);
	TERMINATE(entry->report.vendor_text);
}

static void tame_header(struct state_header *header)
{
	TERMINATE(header->self.host);
	TERMINATE(header->job_id);
	TERMINATE(header->user);
	TERMINATE(header->plugin_version);
	TERMINATE(header->provider);
	TERMINATE(header->init_error);
	clamp_time(&header->started);
	clamp_time(&header->heartbeat);
	clamp_time(&header->exited);
	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++)
		tame_provider_error(&header->provider_errors[i]);
}

static bool tame_tables(struct state_snapshot *snapshot)
{
	const struct state_header *header = &snapshot->header;

	for (uint32_t i = 0; i < header->rail_count; i++)
		TERMINATE(snapshot->rails[i].name);
	for (uint32_t i = 0; i < header->rail_slot_count; i++)
		if (snapshot->rail_slots[i].rail >= header->rail_count)
			return false;
	for (uint32_t i = 0; i < header->comm_slot_count; i++) {
		TERMINATE(snapshot->comm_slots[i].name);
		clamp_time(&snapshot->comm_slots[i].ended);
	}
	return true;
}

static bool tame_survey(struct state_survey *survey, uint32_t rail_count)
{
	clamp_time(&survey->time);
	for (struct wait *wait = survey->waits; wait < survey->waits + survey->wait_count; wait++) {
		if (wait->path_count > DEVICE_RAILS_MAX)
			return false;
		TERMINATE(wait->peer.host);
		clamp_time(&wait->age);
		clamp_time(&wait->peer_silence);
		clamp_time(&wait->caller_idle);
		for (unsigned i = 0; i < wait->path_count; i++)
			tame_note(&wait->paths[i]);
	}
	for (uint32_t i = 0; i < survey->path_count; i++) {
		struct state_path *path = &survey->paths[i];

		if (path->rail >= rail_count)
			return false;
		TERMINATE(path->peer.host);
		tame_note(&path->note);
		clamp_time(&path->age);
		clamp_time(&path->rtt);
	}
	return true;
}

/*
 * Version 1's header ends before the provider errors. All that follows the header is the same as in
 * version 2, and lies that many bytes earlier.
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

	size_t file_bytes = sizeof(struct state_file) - file->header_lacks;

	if (header->version == 1)
		file_bytes -= NIC_NOTES * sizeof(struct nic_note);
	if ((size_t)got < sizeof(*header) || file->bytes < file_bytes)
		return SKIP_TRUNCATED;
	if (file->bytes > file_bytes)
		return SKIP_OVERSIZED;
	if (header->file_bytes != file_bytes || header->rail_count > STATE_RAILS ||
	    header->rail_slot_count > STATE_RAIL_SLOTS ||
	    header->comm_slot_count > STATE_COMM_SLOTS)
		return SKIP_CORRUPT;
	if (header->version == 1)
		memset(header->provider_errors, 0, sizeof(header->provider_errors));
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
	size_t waits = offsetof(struct state_survey, waits);
	size_t paths = offsetof(struct state_survey, paths);

	if (!read_part(file, start, survey, waits))
		return SKIP_TRUNCATED;
	if (survey->wait_count > STATE_WAITS || survey->path_count > STATE_PATHS)
		return SKIP_CORRUPT;
	if (!read_part(file, start + waits, survey->waits,
		       survey->wait_count * sizeof(struct wait)) ||
	    !read_part(file, start + paths, survey->paths,
		       survey->path_count * sizeof(struct state_path)))
		return SKIP_TRUNCATED;
	return SKIP_NONE;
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
	reason = read_survey(file, header->survey_count, &snapshot->survey);

	/* What looks corrupt may only have been overtaken by its writer. */
	if (read_header(file, &after) || after.survey_count != header->survey_count ||
	    after.rail_count != header->rail_count || after.self.process != header->self.process)
		return SKIP_CHANGING;
	if (reason)
		return reason;
	tame_header(&snapshot->header);
	if (!tame_tables(snapshot) || !tame_survey(&snapshot->survey, header->rail_count))
		return SKIP_CORRUPT;
	return SKIP_NONE;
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

		if (!entry.number || entry.number != entry.number_again ||
		    (entry.number - 1) % STATE_EVENTS != place)
			continue;
		clamp_time(&entry.time);
		clamp_time(&entry.event.duration);
		TERMINATE(entry.event.peer.host);
		tame_note(&entry.event.path);
		snapshot->events[snapshot->event_count++] = entry;
	}
	qsort(snapshot->events, snapshot->event_count, sizeof(snapshot->events[0]), by_number);
	return true;
}

static enum liveness judge_liveness(const struct state_header *header, bool locked, int64_t now)
{
	if (header->exited)
		return LIVENESS_EXITED;
	if (!locked)
		return LIVENESS_KILLED;
	if (header->live_comms && now - header->heartbeat > STATE_STOPPED_AFTER_NS)
		return LIVENESS_STOPPED;
	return LIVENESS_RUNNING;
}

static bool has_own_name(const char *path, uint64_t process)
{
	const char *slash = strrchr(path, '/');
	char own[32];

	snprintf(own, sizeof(own), STATE_FILE_NAME_FORMAT, process);
	return !strcmp(slash ? slash + 1 : path, own);
}

static enum skip_reason read_open_file(int fd, const char *name, bool wants_events,
				       struct state_snapshot *snapshot)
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
	if (!has_own_name(name, snapshot->header.self.process))
		return SKIP_DUPLICATE;
	snapshot->owner = status.st_uid;
	snapshot->liveness = judge_liveness(&snapshot->header, locked, snapshot->read_at);
	snapshot->event_count = snapshot->nic_note_count = 0;
	if (wants_events && READ_TABLE(&file, nic_notes, snapshot->nic_notes, NIC_NOTES))
		snapshot->nic_note_count = nic_notes_tame(snapshot->nic_notes);
	return !wants_events || read_events(&file, snapshot) ? SKIP_NONE : SKIP_TRUNCATED;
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

	enum skip_reason reason = read_open_file(fd, name, visitor->wants_events, snapshot);

	close(fd);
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

int state_scan(const char *path, const struct state_visitor *visitor)
{
	/* Large, but only the pages that files fill are ever touched. */
	struct state_snapshot *snapshot =
		aligned_alloc(_Alignof(struct state_snapshot), sizeof(*snapshot));

	if (!snapshot)
		return ENOMEM;

	int error = visit_path(path, visitor, snapshot);

	free(snapshot);
	return error;
}
