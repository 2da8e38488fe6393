#include "plugin/transport/memlock.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

static atomic_size_t account[MEMLOCK_SET_ASIDE + 1];

static rlim_t limit(void)
{
	struct rlimit memlock = {RLIM_INFINITY, RLIM_INFINITY};

	getrlimit(RLIMIT_MEMLOCK, &memlock);
	return memlock.rlim_cur;
}

/* A privileged process may exceed its limit. Locking pages that never come to exist tells. */
static bool may_lock(size_t bytes)
{
	void *range = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (range == MAP_FAILED)
		return true;

	int error = mlock2(range, bytes, MLOCK_ONFAULT);

	munmap(range, bytes);
	return !error;
}

bool memlock_take(enum memlock_use use, size_t bytes)
{
	account[use] += bytes;

	size_t total = account[MEMLOCK_REGISTERED] + account[MEMLOCK_SET_ASIDE];

	if (!account[MEMLOCK_SET_ASIDE] || total <= limit() || may_lock(total))
		return true;
	memlock_return(use, bytes);
	return false;
}

void memlock_return(enum memlock_use use, size_t bytes)
{
	account[use] -= bytes;
}

void memlock_disown(void)
{
	account[MEMLOCK_REGISTERED] = account[MEMLOCK_SET_ASIDE] = 0;
}

void memlock_explain(struct line *line)
{
	size_t set_aside = account[MEMLOCK_SET_ASIDE];
	rlim_t most = limit();

	line_add(line, " This process has %zu bytes registered, counting each rail",
		 (size_t)account[MEMLOCK_REGISTERED]);
	if (set_aside)
		line_add(line, ", and %zu set aside for the provider's buffers", set_aside);
	if (most == RLIM_INFINITY)
		line_add(line, ". Locked memory is unlimited, so the host or the NIC has run out.");
	else
		line_add(line,
			 ". Its limit on locked memory is %llu bytes. Raise that: `ulimit -l "
			 "unlimited` in a shell, `--ulimit memlock=-1` for a container, or "
			 "LimitMEMLOCK=infinity in the systemd unit that starts the job.",
			 (unsigned long long)most);
}
