#include "plugin/telemetry/state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/telemetry/cleanup.h"
#include "plugin/util/clock.h"
#include "plugin/util/log.h"
#include "plugin/util/random.h"
#include "plugin/util/settings.h"
#include "version.h"

#define WATCH_INTERVAL (STATE_HEARTBEAT_MS * NS_PER_MS)

struct state_file *state;

/*
 * The lock has an open file description of its own. On the mapped one it would live on in every
 * child that inherits the mapping.
 */
static int lock_fd = -1;
static char opened_in[SETTING_BYTES];
static bool warned; /* of that directory */
static int64_t watch_at;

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
	if (state)
		munmap(state, sizeof(*state));
	lock_fd = -1;
	state = NULL;
}

static bool map(int fd, const struct state_header *header)
{
	int sharing = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
	void *memory = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, sharing, fd, 0);

	if (memory == MAP_FAILED)
		return false;
	state = memory;
	state->header = *header;
	return true;
}

/* With its blocks reserved, a full disk cannot later fault a write to the mapping. */
static int reserve(int fd)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	/* To try would raise SIGXFSZ. */
	getrlimit(RLIMIT_FSIZE, &limit);
	return limit.rlim_cur < sizeof(*state) ? EFBIG : posix_fallocate(fd, 0, sizeof(*state));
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

	int error = reserve(fd);

	if (!error && (!hold_lock(directory, draft) || !map(fd, header) || fchmod(fd, 0644) ||
		       renameat(directory, draft, directory, name)))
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

void state_watch(void)
{
	if (lock_fd < 0 || warned || clock_coarse() < watch_at)
		return;
	watch_at = clock_coarse() + WATCH_INTERVAL;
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

bool state_open(void)
{
	struct state_header header;

	if (state && matches_settings() && !is_removed())
		return true;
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
