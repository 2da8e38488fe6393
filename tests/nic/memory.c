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

struct domain {
	struct ibv_pd verbs;
	_Atomic unsigned users;
};

_Atomic unsigned *pd_users(struct ibv_pd *pd)
{
	return &((struct domain *)pd)->users;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct domain *domain = allocate(sizeof(*domain));
	uint32_t *made = &nic_of(context)->file->pds_made;

	domain->verbs = (struct ibv_pd){context, __atomic_add_fetch(made, 1, __ATOMIC_RELAXED)};
	return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	if (is_mlx5(pd->context) && *pd_users(pd))
		fatal("ibv_dealloc_pd: %u things are still in it", *pd_users(pd));
	free(pd);
	return 0;
}

bool mr_exists(const struct nic *nic, uint32_t key)
{
	const struct shared_mr *mr = &nic->file->mrs[key % MRS_MAX];

	return mr->owner.pid && mr->key == key;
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

uint64_t whole_pages(uint64_t bytes)
{
	return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

/* The kernel counts whole pages, and each registration in full. */
static uint64_t pinned_by(const struct shared_mr *mr)
{
	return mr->gpu_file < 0 ? whole_pages(mr->address % PAGE_BYTES + mr->length) : 0;
}

bool memory_pin(const struct nic *nic, uint64_t bytes)
{
	struct nic_counters *counters = &nic->file->counters;
	struct rlimit limit;

	if (nic->file->controls.limits_memlock && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    pinned_by_process + bytes > limit.rlim_cur)
		return false;
	pinned_by_process += bytes;
	counters->pinned_bytes += bytes;
	if (counters->pinned_bytes > counters->pinned_peak)
		counters->pinned_peak = counters->pinned_bytes;
	return true;
}

void memory_unpin(const struct nic *nic, uint64_t bytes)
{
	pinned_by_process -= bytes;
	nic->file->counters.pinned_bytes -= bytes;
}

static void count_rights(const struct nic *nic, unsigned access, uint64_t change)
{
	if (access & IBV_ACCESS_REMOTE_WRITE)
		nic->file->counters.writable_bytes += change;
	if (access & IBV_ACCESS_REMOTE_READ)
		nic->file->counters.readable_bytes += change;
}

/* Returns NULL if a limit is in the way. */
static struct shared_mr *add_to_nic(const struct nic *nic, uint32_t pd, struct shared_mr wanted)
{
	struct nic_file *file = nic->file;

	if (!memory_pin(nic, pinned_by(&wanted)))
		return NULL;

	int index = table_claim(file->mrs, sizeof(wanted), MRS_MAX, pd);

	if (index < 0) {
		memory_unpin(nic, pinned_by(&wanted));
		return NULL;
	}
	wanted.owner = file->mrs[index].owner;
	wanted.key = (file->mrs[index].key / MRS_MAX + 1) * MRS_MAX + (uint32_t)index;
	file->mrs[index] = wanted;
	count_rights(nic, wanted.access, wanted.length);
	file->counters.registrations++;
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
	if (gpu_fault_strikes(nic, &wanted, GPU_REFUSES_REGISTRATION))
		return refuse(EFAULT);
	process_lock();
	nic_lock(nic);

	const struct shared_mr *added = add_to_nic(nic, pd->handle, wanted);

	nic_unlock(nic);
	process_unlock();

	struct ibv_mr *mr = added ? malloc(sizeof(*mr)) : NULL;

	if (!mr)
		return refuse(ENOMEM);
	++*pd_users(pd);
	*mr = (struct ibv_mr){.context = pd->context,
			      .pd = pd,
			      .addr = (void *)wanted.iova, /* NOLINT(performance-no-int-to-ptr) */
			      .length = wanted.length,
			      .lkey = added->key,
			      .rkey = added->key};
	return mr;
}

/* Asks the kernel, which fails where the CPU would fault. */
bool cpu_can_read(char *byte)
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
	if (owner_release(&shared->owner)) {
		nic->file->counters.registrations--;
		memory_unpin(nic, pinned_by(shared));
		count_rights(nic, shared->access, -shared->length);
	}
	nic_unlock(nic);
	process_unlock();
	--*pd_users(mr->pd);
	free(mr);
	return 0;
}
