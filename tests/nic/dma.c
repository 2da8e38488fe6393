/* Moves bytes between processes, with no help from the one that is written to or read. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/nic/memory.h"

#define REQUEST_BYTES_MAX ((size_t)1 << 31)

/* One process's GPU memory, as a NIC sees it through the GPU's PCI window. */
struct window {
	pid_t pid;
	char *base;
	struct window *next;
};

static struct window *windows;

/* Yama would otherwise let only an ancestor reach this process's memory. */
__attribute__((constructor)) static void admit_other_nics(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static char *map_gpu(const struct shared_mr *mr)
{
	char path[64];
	struct stat status;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", mr->owner.pid, mr->gpu_file);

	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return NULL;

	void *base = fstat(fd, &status) ? MAP_FAILED
					: mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE,
					       MAP_SHARED, fd, 0);

	if (base == MAP_FAILED)
		fatal("cannot map %s: %s", path, strerror(errno));
	close(fd);
	return base;
}

/* NULL if the process has ended. */
static char *gpu_window(const struct shared_mr *mr)
{
	for (const struct window *window = windows; window; window = window->next) {
		if (window->pid == mr->owner.pid)
			return window->base;
	}

	char *base = map_gpu(mr);
	struct window *window = base ? malloc(sizeof(*window)) : NULL;

	if (!window)
		return NULL;
	*window = (struct window){mr->owner.pid, base, windows};
	windows = window;
	return base;
}

/* Where this process has a byte of its own registration, or of any process's GPU memory. */
static void *dma_address(const struct shared_mr *mr, uint64_t iova)
{
	uint64_t address = mr->address + (iova - mr->iova);

	if (mr->gpu_file < 0)
		return (void *)address; /* NOLINT(performance-no-int-to-ptr) */

	char *window = gpu_window(mr);

	return window ? window + address : NULL;
}

bool gpu_fault_strikes(const struct nic *nic, const struct shared_mr *mr, enum gpu_fault fault)
{
	return mr->gpu_file >= 0 && nic->file->controls.gpu_fault == fault;
}

/* What a read that the bus has dropped gives, for a request of any size. */
static void *zeros(void)
{
	static void *pages;

	if (!pages)
		pages = mmap(NULL, REQUEST_BYTES_MAX, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			     0);
	if (pages == MAP_FAILED)
		fatal("cannot map zeros: %s", strerror(errno));
	return pages;
}

void *dma_local(const struct nic *nic, const struct shared_mr *mr, uint64_t iova)
{
	return gpu_fault_strikes(nic, mr, GPU_DROPS_READS) ? zeros() : dma_address(mr, iova);
}

/* A kernel may watch a flag in the same write, so each 8 bytes land whole and in order. */
static void copy_in_order(char *to, const char *from, size_t size)
{
	size_t head = -(uintptr_t)to % sizeof(uint64_t), at = head < size ? head : size;

	memcpy(to, from, at);
	for (uint64_t word; size - at >= sizeof(word); at += sizeof(word)) {
		memcpy(&word, from + at, sizeof(word));
		__atomic_store_n((uint64_t *)(void *)(to + at), word, __ATOMIC_RELEASE);
	}
	memcpy(to + at, from + at, size - at);
}

/* Pages that their process has unmapped would still be pinned, and be reached to no effect. */
static bool reached(ssize_t result)
{
	if (result < 0 && errno != ESRCH && errno != EFAULT)
		fatal("cannot reach another process's memory: %s", strerror(errno));
	return result >= 0 || errno == EFAULT;
}

bool dma_write(const struct nic *nic, const struct shared_mr *to, uint64_t iova, const void *from,
	       size_t size)
{
	struct iovec local = {(void *)from, size}, remote = {dma_address(to, iova), size};

	if (to->gpu_file < 0)
		return reached(process_vm_writev(to->owner.pid, &local, 1, &remote, 1, 0));
	if (remote.iov_base && !gpu_fault_strikes(nic, to, GPU_DROPS_WRITES))
		copy_in_order(remote.iov_base, from, size);
	return remote.iov_base;
}

bool dma_read(const struct nic *nic, const struct shared_mr *from, uint64_t iova, void *to,
	      size_t size)
{
	struct iovec local = {to, size}, remote = {dma_local(nic, from, iova), size};

	if (from->gpu_file < 0)
		return reached(process_vm_readv(from->owner.pid, &local, 1, &remote, 1, 0));
	if (remote.iov_base)
		memcpy(to, remote.iov_base, size);
	return remote.iov_base;
}
