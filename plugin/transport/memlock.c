#include "plugin/transport/memlock.h"

#include <linux/capability.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_size_t registered;

static rlim_t limit(void)
{
	struct rlimit memlock = {RLIM_INFINITY, RLIM_INFINITY};

	getrlimit(RLIMIT_MEMLOCK, &memlock);
	return memlock.rlim_cur;
}

void memlock_add(size_t bytes)
{
	registered += bytes;
}

void memlock_remove(size_t bytes)
{
	registered -= bytes;
}

void memlock_disown(void)
{
	registered = 0;
}

static bool may_exceed_limit(void)
{
	struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	return !syscall(SYS_capget, &self, sets) && sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

bool memlock_is_ample(size_t bytes)
{
	return registered + bytes <= limit() / 4 || may_exceed_limit();
}

void memlock_explain(struct line *line)
{
	rlim_t most = limit();

	line_add(line, " This process has %zu bytes registered, counting each rail",
		 (size_t)registered);
	if (most == RLIM_INFINITY)
		line_add(line, ". Locked memory is unlimited, so the host or the NIC has run out.");
	else
		line_add(line,
			 ". Its limit on locked memory is %llu bytes. Raise that: `ulimit -l "
			 "unlimited` in a shell, `--ulimit memlock=-1` for a container, or "
			 "LimitMEMLOCK=infinity in the systemd unit that starts the job.",
			 (unsigned long long)most);
}
