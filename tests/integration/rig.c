#include "tests/integration/rig.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tools/install.h"

enum { PATIENCE_S = 60, WARNINGS_KEPT = 8 };

static char scratch_root[] = "/tmp/railscope-test-XXXXXX";
static pid_t runner;

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char warning_ring[WARNINGS_KEPT][4096];
static int warnings;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

void (*during_warning)(void);

static void remove_scratch(void)
{
	if (getpid() == runner)
		nftw(scratch_root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void forget_settings(void)
{
	for (char **entry = environ; *entry;) {
		if (strstr(*entry, "RAILSCOPE_") == *entry || strstr(*entry, "NCCL_") == *entry ||
		    strstr(*entry, "FI_PROVIDER=") == *entry)
			unsetenv(text_format("%.*s", (int)strcspn(*entry, "="), *entry).s);
		else
			entry++;
	}
}

/* Runs once, before the tests fork, so that they share libfabric's third of a second to start. */
__attribute__((constructor)) static void prepare(void)
{
	struct fi_info *providers = NULL;

	runner = getpid();
	if (!mkdtemp(scratch_root) || chmod(scratch_root, 0755) || atexit(remove_scratch))
		err(2, "%s", scratch_root);
	forget_settings();
	setenv("RAILSCOPE_TRACE", "off", 1);
	use_fabric(FOUR_RAILS);

	if (!fi_getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers))
		fi_freeinfo(providers);
}

const char *scratch_dir(void)
{
	static struct text path;

	if (!path.s[0]) {
		path = text_format("%s/XXXXXX", scratch_root);
		REQUIRE(mkdtemp(path.s) && !chmod(path.s, 0755), "cannot make %s", path.s);
	}
	return path.s;
}

void use_fabric(enum fabric fabric)
{
	static const char *const rails[] = {
		[ONE_RAIL] = "lo", [FOUR_RAILS] = "lo,lo,lo,lo", [SHARED_MEMORY] = ""};

	const char *chosen = fabric == FOUR_RAILS ? getenv("TEST_RAILS") : NULL;

	setenv("RAILSCOPE_RAILS", chosen ? chosen : rails[fabric], 1);
	setenv("RAILSCOPE_PROVIDER", fabric == SHARED_MEMORY ? "shm" : "", 1);
}

/* libfabric 2.6's shm crashes on a peer in its own process; tests/e2e runs it between processes. */
enum fabric fabrics_end(void)
{
	return FI_MAJOR(fi_version()) < 2 ? FABRIC_COUNT : SHARED_MEMORY;
}

void use_scratch_state_dir(void)
{
	setenv("RAILSCOPE_STATE_DIR", text_format("%s/state", scratch_dir()).s, false);
}

struct client plugin_load(int abi)
{
	static char path[PATH_MAX]; /* kept, since a test may give up the right to look for it */
	struct client plugin;
	char error[512];

	use_scratch_state_dir();
	REQUIRE(*path || install_find(INSTALLED_PLUGIN, path), "the plugin has not been built");
	REQUIRE(client_load(&plugin, path, abi, error, sizeof(error)), "%s", error);
	return plugin;
}

struct client comm_open(int abi)
{
	struct client comm = plugin_load(abi);

	OK(client_init(&comm, COMM_ID, log_to_memory));
	return comm;
}

void comm_close(struct client *comm)
{
	OK(client_finalize(comm));
	client_unload(comm);
}

int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

void sleep_ms(int ms)
{
	usleep((useconds_t)ms * 1000);
}

void keep_waiting(int64_t since, const char *condition, int line)
{
	int64_t waited = now() - since;

	REQUIRE(waited < PATIENCE_S * NS_PER_S,
		"line %d waited in vain for %s; the last warning was: %s", line, condition,
		last_warning().s);
	if (waited > 200 * NS_PER_US)
		usleep(50);
}

void log_to_memory(int level, unsigned long subsystems, const char *file, int line,
		   const char *format, ...)
{
	char text[sizeof(warning_ring[0])];
	va_list arguments;

	(void)subsystems;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	pthread_mutex_lock(&log_lock);
	if (getenv("TEST_LOG"))
		fprintf(stderr, "%s:%d: %s\n", file, line, text);
	if (level == NCCL_LOG_WARN)
		memcpy(warning_ring[warnings++ % WARNINGS_KEPT], text, sizeof(text));
	pthread_mutex_unlock(&log_lock);
	if (level == NCCL_LOG_WARN && during_warning)
		during_warning();
}

int warning_count(void)
{
	pthread_mutex_lock(&log_lock);

	int count = warnings;

	pthread_mutex_unlock(&log_lock);
	return count;
}

struct text last_warning(void)
{
	pthread_mutex_lock(&log_lock);

	struct text text =
		text_format("%s", warnings ? warning_ring[(warnings - 1) % WARNINGS_KEPT] : "none");

	pthread_mutex_unlock(&log_lock);
	return text;
}

static bool has_words(const char *text, const char *const *words)
{
	while (*words && strcasestr(text, *words))
		words++;
	return !*words;
}

void expect_warning(bool alone, const char *const *words)
{
	struct text last = last_warning();
	bool found = false;

	pthread_mutex_lock(&log_lock);
	for (int i = 0; i < warnings && i < WARNINGS_KEPT; i++)
		found |= has_words(warning_ring[i], words);
	REQUIRE(found, "no warning has '%s' and the other words; the last was: %s", *words, last.s);
	REQUIRE(!alone || warnings == 1, "%d warnings, not one; the last: %s", warnings, last.s);
	warnings = 0;
	pthread_mutex_unlock(&log_lock);
}

const struct state_file *state_read(void)
{
	static struct state_file file;
	const char *directory = getenv("RAILSCOPE_STATE_DIR");
	glob_t found;

	REQUIRE(!glob(text_format("%s/*" STATE_FILE_SUFFIX, directory).s, 0, NULL, &found) &&
			found.gl_pathc == 1,
		"%s does not hold one state file", directory);

	int fd = open(found.gl_pathv[0], O_RDONLY);

	REQUIRE(pread(fd, &file, sizeof(file), 0) == sizeof(file), "the state file is short");
	close(fd);
	globfree(&found);
	return &file;
}

uint64_t rail_total(size_t offset)
{
	const struct state_file *file = state_read();
	uint64_t total = 0;

	for (uint32_t i = 0; i < file->header.rail_slot_count; i++)
		total += ((const uint64_t *)&file->rail_slots[i].counters)[offset / sizeof(total)];
	return total;
}

uint64_t comm_total(size_t offset)
{
	const struct state_file *file = state_read();
	uint64_t total = 0;

	for (uint32_t i = 0; i < file->header.comm_slot_count; i++)
		total += ((const uint64_t *)&file->comm_slots[i].counters)[offset / sizeof(total)];
	return total;
}

size_t count_files(const char *pattern)
{
	glob_t found;
	size_t count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;

	globfree(&found);
	return count;
}
