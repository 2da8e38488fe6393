#include "tests/nic/nic.h"

#include <arpa/inet.h>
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

static int open_file(const union ibv_gid *gid)
{
	const char *directory = getenv("STANDIN_FABRIC");
	char name[INET6_ADDRSTRLEN], path[PATH_MAX];

	if (!directory)
		fatal("STANDIN_FABRIC is not set");
	snprintf(path, sizeof(path), "%s/%s", directory,
		 inet_ntop(AF_INET6, gid, name, sizeof(name)));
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
	void *file = mmap(NULL, sizeof(struct nic_file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (!nic || file == MAP_FAILED || ftruncate(fd, sizeof(struct nic_file)))
		fatal("cannot map a NIC's file: %s", strerror(errno));
	*nic = (struct nic){.gid = *gid, .file = file, .fd = fd, .next = attached};
	return attached = nic;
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
