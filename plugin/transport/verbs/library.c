#include "plugin/transport/verbs/library.h"

#include <dlfcn.h>
#include <pthread.h>

struct verbs_library verbs;

static const char *failure;

/* Most of these also exist as IBVERBS_1.0, with other structures, so each is asked for by version.
 */
#define FIND(library, name, version) \
	((verbs.name = (typeof(verbs.name))dlvsym(library, "ibv_" #name, "IBVERBS_" version)) != \
	 NULL)

static bool find_device_calls(void *library)
{
	return FIND(library, get_device_list, "1.1") && FIND(library, free_device_list, "1.1") &&
	       FIND(library, open_device, "1.1") && FIND(library, close_device, "1.1") &&
	       FIND(library, query_device, "1.1") && FIND(library, query_port, "1.1") &&
	       FIND(library, query_gid, "1.1") && FIND(library, query_pkey, "1.1") &&
	       FIND(library, get_async_event, "1.1") && FIND(library, ack_async_event, "1.1") &&
	       FIND(library, fork_init, "1.1");
}

static bool find_object_calls(void *library)
{
	return FIND(library, alloc_pd, "1.1") && FIND(library, dealloc_pd, "1.1") &&
	       FIND(library, reg_mr_iova2, "1.8") && FIND(library, dereg_mr, "1.1") &&
	       FIND(library, create_cq, "1.1") && FIND(library, destroy_cq, "1.1") &&
	       FIND(library, create_srq, "1.1") && FIND(library, destroy_srq, "1.1") &&
	       FIND(library, create_qp, "1.1") && FIND(library, modify_qp, "1.1") &&
	       FIND(library, destroy_qp, "1.1") && FIND(library, create_ah, "1.1") &&
	       FIND(library, destroy_ah, "1.1") && FIND(library, wc_status_str, "1.1");
}

/* It is never closed: the NICs' drivers, which it loads, point into it. */
static void load(void)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);

	if (!library)
		failure = "libibverbs.so.1 cannot be loaded. Install rdma-core (libibverbs1 and "
			  "ibverbs-providers on Debian and Ubuntu, libibverbs on Red Hat)";
	else if (!find_device_calls(library) || !find_object_calls(library))
		failure = "libibverbs.so.1 is too old. Install rdma-core 28 or later";
	else
		(void)FIND(library, reg_dmabuf_mr, "1.12");
}

const char *verbs_why_not_loaded(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return failure;
}

bool verbs_load(void)
{
	return !verbs_why_not_loaded();
}
