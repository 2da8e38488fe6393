#include "plugin/telemetry/state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/telemetry/cleanup.h"
#include "plugin/telemetry/truncation.h"
#include "plugin/util/clock.h"
#include "plugin/util/log.h"
#include "plugin/util/numbers.h"
#include "plugin/util/random.h"
#include "plugin/util/settings.h"
#include "version.h"

#define WATCH_INTERVAL (STATE_HEARTBEAT_MS * NS_PER_MS)

enum { BLOCK_BYTES = 4096 };

struct state_file *state;
struct identity state_self;

/*
 * The lock has an open file description of its own. On the mapped one it would live on in every
 * child that inherits the mapping.
 */
static int lock_fd = -1;
static char opened_in[SETTING_BYTES];
static bool warned; /* of that directory */
static int64_t watch_at;
static atomic_bool reserved[howmany(sizeof(struct state_file), BLOCK_BYTES)];
static atomic_int exit_status; /* plus 1 */

static void describe_user(char *user, size_t size)
{
	struct passwd entry, *found = NULL;
	char strings[4096];

	if (getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &found) == 0 && found)
		copy_printable(user, size, found->pw_name, SIZE_MAX);
	else
		snprintf(user, size, "%u", geteuid());
}

static void describe_process(struct state_header *header)
{
	*header = (struct state_header){
		.magic = STATE_MAGIC,
		.version = STATE_VERSION,
		.file_bytes = sizeof(struct state_file),
		.self = {.process = random_id(), .rank = settings.rank, .pid = (uint32_t)getpid()},
		.plugin_version = RAILSCOPE_VERSION,
		.started = clock_wall(),
		.heartbeat = clock_wall(),
		.stuck_after = settings.stuck_after,
	};
	gethostname(header->self.host, sizeof(header->self.host) - 1);
	memcpy(header->job_id, settings.job_id, sizeof(header->job_id));
	describe_user(header->user, sizeof(header->user));
}

/* Another user could otherwise have this one write, and sweep, wherever it may. */
static bool is_planted_link(const char *path)
{
	char trimmed[SETTING_BYTES];
	size_t length = strlen(path);
	struct stat status;

	while (length > 1 && path[length - 1] == '/')
		length--;
	snprintf(trimmed, sizeof(trimmed), "%.*s", (int)length, path);
	return !lstat(trimmed, &status) && S_ISLNK(status.st_mode) && status.st_uid != 0 &&
	       status.st_uid != geteuid();
}

/* Several users' jobs share the directory, so a new one is made like /tmp. */
static int open_directory(const char *path)
{
	bool made = mkdir(path, 0700) == 0;

	if (!made && errno != EEXIST)
		return -1;

	int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (made ? O_NOFOLLOW : 0));

	if (made && directory >= 0)
		fchmod(directory, 01777);
	return directory;
}

/* The directory's owner may have put something else under the name, which must not block. */
static bool hold_lock(int directory, const char *name)
{
	struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

	lock_fd = openat(directory, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	return lock_fd >= 0 && fcntl(lock_fd, F_OFD_SETLK, &whole_file) == 0;
}

static void release(void)
{
	if (lock_fd >= 0)
		close(lock_fd);
	truncation_guard(NULL, 0);
	if (state)
		munmap(state, sizeof(*state));
	lock_fd = -1;
	state = NULL;
}

/* On a disk the page may be larger than a block, and a touch then needs room for all of it. */
static bool reserve_range(size_t offset, size_t size)
{
	off_t page = getpagesize();

	for (size_t block = offset / BLOCK_BYTES; block * BLOCK_BYTES < offset + size; block++) {
		off_t start = (off_t)block * BLOCK_BYTES / page * page;

		if (reserved[block])
			continue;
		errno = posix_fallocate(lock_fd, start, MIN(page, (off_t)sizeof(*state) - start));
		if (errno)
			return false;
		reserved[block] = true;
	}
	return true;
}

void state_beat(bool has_comms)
{
	static _Thread_local int64_t latest; /* 0 without a communicator, and in a new timer */
	int64_t now = clock_precise(), gap = latest ? now - latest : 0;

	latest = has_comms ? now : 0;
	if (!has_comms)
		return;
	state->header.heartbeat = clock_wall();
	if (gap > STATE_STOPPED_AFTER_NS) {
		state->header.frozen_at = state->header.heartbeat - gap;
		state->header.thawed_at = state->header.heartbeat;
	}
}

bool state_reserve(const void *part, size_t size)
{
	return lock_fd < 0 || truncation_has_detached() ||
	       reserve_range((uintptr_t)part - (uintptr_t)state, size);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): takes names */
#define RESERVE_HEAD(table, first_entry) \
	reserve_range(offsetof(struct state_file, table), \
		      offsetof(struct state_file, table.first_entry) - \
			      offsetof(struct state_file, table))
/* NOLINTEND(bugprone-macro-parentheses) */

static bool make_room(void)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	/* To try would raise SIGXFSZ. */
	getrlimit(RLIMIT_FSIZE, &limit);
	errno = EFBIG;
	for (size_t block = 0; block < COUNT_OF(reserved); block++)
		reserved[block] = false;
	return limit.rlim_cur >= sizeof(*state) && !ftruncate(lock_fd, sizeof(*state)) &&
	       reserve_range(0, offsetof(struct state_file, rail_slots)) &&
	       RESERVE_HEAD(surveys[0], waits) && RESERVE_HEAD(surveys[1], waits) &&
	       RESERVE_HEAD(activities[0], rails) && RESERVE_HEAD(activities[1], rails) &&
	       RESERVE_HEAD(abort, waits);
}

static bool map(int fd, const struct state_header *header)
{
	struct stat status = {0};
	int sharing = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
	void *memory = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, sharing, fd, 0);

	if (memory == MAP_FAILED)
		return false;
	if (fd >= 0 && !fstat(fd, &status))
		truncation_guard(memory, sizeof(*state));
	state = memory;
	state_self = header->self;
	state->header = *header;
	state->header.device = status.st_dev;
	state->header.inode = status.st_ino;
	return true;
}

/* The file takes its name only when it is whole and locked. Returns an errno value. */
static int publish(int directory, const struct state_header *header)
{
	char draft[32], name[32];

	cleanup_ended_files(directory);

	snprintf(draft, sizeof(draft), ".%016" PRIx64 ".new", header->self.process);
	snprintf(name, sizeof(name), STATE_FILE_NAME_FORMAT, header->self.process);

	int fd = openat(directory, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return errno;

	int error = 0;

	if (!hold_lock(directory, draft) || !make_room() || !map(fd, header) || fchmod(fd, 0644) ||
	    renameat(directory, draft, directory, name))
		error = errno;
	close(fd);
	if (error) {
		unlinkat(directory, draft, 0);
		release();
	}
	return error;
}

/* Returns why not, if it fails. */
static const char *create_file(const struct state_header *header)
{
	if (is_planted_link(settings.state_dir))
		return "it is a symbolic link that another user has made";

	int directory = open_directory(settings.state_dir);
	int error = directory < 0 ? errno : publish(directory, header);

	if (directory >= 0)
		close(directory);
	return error ? strerror(error) : NULL;
}

static bool is_first_warning(void)
{
	bool first = !warned;

	warned = true;
	return first;
}

static bool is_removed(void)
{
	struct stat status;

	return lock_fd >= 0 && !fstat(lock_fd, &status) && !status.st_nlink;
}

/* A cut may spare every page in use, or the file may have grown again before the next touch. */
static bool is_cut_short(void)
{
	struct stat status;

	if (lock_fd >= 0 && !truncation_has_detached() && !fstat(lock_fd, &status) &&
	    (status.st_size < (off_t)sizeof(*state) || state->header.magic != STATE_MAGIC))
		truncation_detach();
	return truncation_has_detached();
}

void state_watch(void)
{
	if (lock_fd < 0 || clock_coarse() < watch_at)
		return;
	watch_at = clock_coarse() + WATCH_INTERVAL;
	if (is_cut_short() && is_first_warning())
		log_warn("the state file in %s has been cut short. The job runs on, without "
			 "metrics. Keep log rotation and cleaners away from that directory.",
			 opened_in);
	if (is_removed() && is_first_warning())
		log_warn("the state file in %s has been removed. The job runs on, without metrics. "
			 "Keep cleaners away from that directory; systemd's RemoveIPC empties "
			 "/dev/shm when a user logs out.",
			 opened_in);
}

static bool matches_settings(void)
{
	return strcmp(opened_in, settings.state_dir) == 0 &&
	       strcmp(state->header.job_id, settings.job_id) == 0 &&
	       state->header.self.rank == settings.rank;
}

static void note_exit_status(int status, void *unused)
{
	(void)unused;
	exit_status = (status & UINT8_MAX) + 1;
}

void state_mark_exited(void)
{
	state->header.exit_status = exit_status;
	state->header.exited = clock_wall();
}

bool state_open(void)
{
	static bool hooked;
	struct state_header header;

	if (!hooked)
		hooked = !on_exit(note_exit_status, NULL);
	if (state && !is_cut_short() && matches_settings() && !is_removed()) {
		state->header.stuck_after = settings.stuck_after;
		return true;
	}
	if (state)
		state->header.exited = clock_wall();
	release();

	describe_process(&header);
	warned &= strcmp(opened_in, settings.state_dir) == 0;
	memcpy(opened_in, settings.state_dir, sizeof(opened_in));

	const char *obstacle = *settings.state_dir ? create_file(&header) : NULL;

	if (obstacle && is_first_warning())
		log_warn("cannot make a state file in %s: %s. The job runs on, without metrics. "
			 "Set RAILSCOPE_STATE_DIR to a writable directory, or to off.",
			 settings.state_dir, obstacle);
	return state || map(-1, &header);
}

void state_disown(void)
{
	warned = false;
	release();
}
