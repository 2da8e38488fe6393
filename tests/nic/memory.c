/* Protection domains and registrations: what the kernel's driver does. */
#include "tests/nic/memory.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/nccl/cuda/pages.h"
#include "tests/nic/device.h"

#undef ibv_reg_mr

enum { PAGE_BYTES = 4096 };

static uint64_t pinned_by_process;
static bool has_registered, fork_protected;

static bool switched(const char *variable, bool by_default)
{
	const char *value = getenv(variable);

	return value ? *value == '1' : by_default;
}

/* From Linux 5.13 on, a fork copies pinned pages at once, and libibverbs has nothing to do. */
enum ibv_fork_status ibv_is_fork_initialized(void)
{
	if (!switched("STANDIN_OLD_KERNEL", false))
		return IBV_FORK_UNNEEDED;
	return fork_protected ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
	if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && has_registered)
		return EINVAL;
	fork_protected = true;
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = malloc(sizeof(*pd));

	if (pd)
		*pd = (struct ibv_pd){context, __atomic_add_fetch(&nic_of(context)->file->pds_made,
								  1, __ATOMIC_RELAXED)};
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	free(pd);
	return 0;
}

const struct shared_mr *mr_find(const struct nic *nic, uint32_t pd, const struct ibv_sge *range,
				unsigned access)
{
	const struct shared_mr *mr = &nic->file->mrs[range->lkey % MRS_MAX];
	uint64_t offset = range->addr - mr->iova;

	if (!mr->owner.pid || mr->owner.pd != pd || mr->key != range->lkey || access & ~mr->access)
		return NULL;
	return offset <= mr->length && range->length <= mr->length - offset ? mr : NULL;
}

/* The kernel counts whole pages, and each registration in full. */
static uint64_t pinned_by(const struct shared_mr *mr)
{
	uint64_t span = mr->address % PAGE_BYTES + mr->length;

	return mr->gpu_file < 0 ? (span + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES : 0;
}

static bool may_pin(const struct nic *nic, uint64_t bytes)
{
	struct rlimit limit;

	return !nic->file->controls.limits_memlock || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	       pinned_by_process + bytes <= limit.rlim_cur;
}

/* Returns NULL if a limit is in the way. */
static struct shared_mr *add_to_nic(const struct nic *nic, uint32_t pd, struct shared_mr wanted)
{
	struct nic_file *file = nic->file;
	uint64_t bytes = pinned_by(&wanted);
	int index = may_pin(nic, bytes) ? table_claim(file->mrs, sizeof(wanted), MRS_MAX, pd) : -1;

	if (index < 0)
		return NULL;
	wanted.owner = file->mrs[index].owner;
	wanted.key = (file->mrs[index].key / MRS_MAX + 1) * MRS_MAX + (uint32_t)index;
	file->mrs[index] = wanted;
	pinned_by_process += bytes;
	file->counters.pinned_bytes += bytes;
	if (file->counters.pinned_bytes > file->counters.pinned_peak)
		file->counters.pinned_peak = file->counters.pinned_bytes;
	has_registered = true;
	return &file->mrs[index];
}

static struct ibv_mr *add_registration(struct ibv_pd *pd, struct shared_mr wanted)
{
	const struct nic *nic = nic_of(pd->context);

	if (wanted.access & IBV_ACCESS_REMOTE_WRITE && !(wanted.access & IBV_ACCESS_LOCAL_WRITE))
		return refuse(EINVAL);
	if (wanted.access & IBV_ACCESS_REMOTE_WRITE && device_of(pd->context)->part == EFA_FIRST)
		return refuse(EOPNOTSUPP);
	process_lock();
	nic_lock(nic);

	const struct shared_mr *added = add_to_nic(nic, pd->handle, wanted);

	nic_unlock(nic);
	process_unlock();

	struct ibv_mr *mr = added ? malloc(sizeof(*mr)) : NULL;

	if (!mr)
		return refuse(ENOMEM);
	*mr = (struct ibv_mr){.context = pd->context,
			      .pd = pd,
			      .addr = (void *)wanted.iova, /* NOLINT(performance-no-int-to-ptr) */
			      .length = wanted.length,
			      .lkey = added->key,
			      .rkey = added->key};
	return mr;
}

/* Asks the kernel, which fails where the CPU would fault. */
static bool cpu_can_read(char *byte)
{
	char copy;
	struct iovec local = {&copy, 1}, remote = {byte, 1};

	return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == 1;
}

static bool peermem_finds(void *address, size_t length, struct gpu_pages *pages)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	typeof(&gpu_find_pages) find = driver ? dlsym(driver, "gpu_find_pages") : NULL;

	return switched("STANDIN_PEERMEM", true) && find && find(address, length, pages);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned access)
{
	struct shared_mr wanted = {.access = access, .iova = iova, .length = length};
	struct gpu_pages pages = {.offset = (uintptr_t)addr, .file = -1};

	if (!length)
		return refuse(EINVAL);
	if (!(cpu_can_read(addr) && cpu_can_read((char *)addr + length - 1)) &&
	    !peermem_finds(addr, length, &pages))
		return refuse(EFAULT);
	wanted.address = pages.offset;
	wanted.gpu_file = pages.file;
	return add_registration(pd, wanted);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	struct gpu_pages pages;

	if (pread(fd, &pages, sizeof(pages), 0) != sizeof(pages) || pages.magic != GPU_PAGES_MAGIC)
		return refuse(EBADF);
	if (offset > pages.size || length > pages.size - offset ||
	    offset % PAGE_BYTES != iova % PAGE_BYTES)
		return refuse(EINVAL);
	nic_of(pd->context)->file->counters.dmabufs++;
	return add_registration(pd, (struct shared_mr){.access = (unsigned)access,
						       .iova = iova,
						       .length = length,
						       .address = pages.offset + offset,
						       .gpu_file = pages.file});
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	const struct nic *nic = nic_of(mr->context);
	struct shared_mr *shared = &nic->file->mrs[mr->lkey % MRS_MAX];

	process_lock();
	nic_lock(nic);
	if (shared->owner.pid == getpid()) {
		pinned_by_process -= pinned_by(shared);
		nic->file->counters.pinned_bytes -= pinned_by(shared);
		shared->owner.pid = 0;
	}
	nic_unlock(nic);
	process_unlock();
	free(mr);
	return 0;
}
