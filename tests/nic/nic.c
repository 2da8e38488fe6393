#include "tests/nic/nic.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/nic/mlx5/card.h"
#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/wire.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct nic *attached;

void process_lock(void)
{
	pthread_mutex_lock(&mutex);
}

void process_unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void after_fork_in_child(void)
{
	wire_disown();
	mlx5_disown();
	process_unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(process_lock, process_unlock, after_fork_in_child);
}

void fatal(const char *format, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "stand-in NIC: %s\n", text);
	abort();
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		fatal("out of memory");
	return memory;
}

static const char *fabric_directory(void)
{
	const char *directory = getenv("STANDIN_FABRIC");

	if (!directory)
		fatal("STANDIN_FABRIC is not set");
	return directory;
}

void nic_path(const union ibv_gid *gid, char *path)
{
	char name[INET6_ADDRSTRLEN];

	snprintf(path, PATH_MAX, "%s/%s", fabric_directory(),
		 inet_ntop(AF_INET6, gid, name, sizeof(name)));
}

static int open_file(const union ibv_gid *gid)
{
	char path[PATH_MAX];

	nic_path(gid, path);
	return open(path, O_RDWR | O_CLOEXEC);
}

struct nic *nic_attach(const union ibv_gid *gid)
{
	for (struct nic *nic = attached; nic; nic = nic->next) {
		if (!memcmp(&nic->gid, gid, sizeof(*gid)))
			return nic;
	}

	int fd = open_file(gid);

	if (fd < 0)
		return NULL;

	struct nic *nic = malloc(sizeof(*nic));
	void *file = mmap(NULL, sizeof(struct card), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (!nic || file == MAP_FAILED || ftruncate(fd, sizeof(struct card)))
		fatal("cannot map a NIC's file: %s", strerror(errno));
	*nic = (struct nic){.gid = *gid, .file = file, .fd = fd, .next = attached};
	return attached = nic;
}

struct nic *nics_attached(void)
{
	return attached;
}

struct nic *nics_attach_all(void)
{
	DIR *directory = opendir(fabric_directory());
	union ibv_gid gid;

	if (!directory)
		return attached;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		if (inet_pton(AF_INET6, entry->d_name, &gid) == 1)
			nic_attach(&gid);
	}
	closedir(directory);
	return attached;
}

static void set_lock(const struct nic *nic, short type)
{
	struct flock whole = {.l_type = type};

	while (fcntl(nic->fd, F_SETLKW, &whole)) {
		if (errno != EINTR)
			fatal("cannot lock a NIC's file: %s", strerror(errno));
	}
}

void nic_lock(const struct nic *nic)
{
	set_lock(nic, F_WRLCK);
}

void nic_unlock(const struct nic *nic)
{
	set_lock(nic, F_UNLCK);
}

void nic_enter(const struct nic *nic)
{
	process_lock();
	nic_lock(nic);
}

void nic_leave(const struct nic *nic)
{
	nic_unlock(nic);
	process_unlock();
}

bool owner_release(struct owner *owner)
{
	if (owner->pid != getpid())
		return false;
	owner->pid = 0;
	return true;
}

bool owner_lives(const struct owner *owner)
{
	return owner->pid && !kill(owner->pid, 0);
}

int table_claim(void *table, size_t entry_size, size_t count, uint32_t pd)
{
	pid_t self = getpid();

	for (size_t i = 0; i < count; i++) {
		struct owner *owner = (void *)((char *)table + i * entry_size);

		if (owner->pid != self && !owner_lives(owner)) {
			*owner = (struct owner){self, pd};
			return (int)i;
		}
	}
	return -1;
}
