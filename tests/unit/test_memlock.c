#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "plugin/transport/memlock.h"
#include "plugin/util/numbers.h"
#include "tests/support/suite.h"

TEST(standbys_may_help_to_fill_a_quarter_of_the_limit_on_locked_memory)
{
	struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
	struct rlimit limit = {(rlim_t)64 * KIB, (rlim_t)64 * KIB};

	ck_assert(!setrlimit(RLIMIT_MEMLOCK, &limit) && !syscall(SYS_capset, &self, none));
	memlock_add((size_t)12 * KIB);
	ck_assert(memlock_is_ample((size_t)4 * KIB));
	ck_assert(!memlock_is_ample((size_t)5 * KIB));
}
