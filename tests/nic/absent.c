/*
 * The rest of what libfabric, librdmacm and NCCL link against or look up. They cannot load without
 * these names, and each fails as on a device that lacks the feature. No header is included, so
 * that one definition can serve for all that return the same.
 */
#include <errno.h>
#include <stddef.h>

#define ABSENT(type, name, result) \
	type name(void) \
	{ \
		errno = EOPNOTSUPP; \
		return result; \
	}

#define MAKES_NOTHING(name) ABSENT(void *, name, NULL)
#define FAILS(name)	    ABSENT(int, name, EOPNOTSUPP)
#define DOES_NOTHING(name)  ABSENT(void, name, )

MAKES_NOTHING(ibv_create_comp_channel)
FAILS(ibv_attach_mcast)
FAILS(ibv_destroy_comp_channel)
FAILS(ibv_detach_mcast)
FAILS(ibv_get_cq_event)
FAILS(ibv_get_pkey_index)
FAILS(ibv_query_ece)
FAILS(ibv_query_qp)
FAILS(ibv_set_ece)
DOES_NOTHING(ibv_ack_cq_events)
DOES_NOTHING(ibv_copy_ah_attr_from_kern)
DOES_NOTHING(ibv_copy_path_rec_from_kern)
DOES_NOTHING(ibv_copy_qp_attr_from_kern)

/* Without these two, libfabric 2.3 and later go through libibverbs and not to the device's rings.
 */
FAILS(efadv_query_cq)
FAILS(efadv_query_qp_wqs)
FAILS(efadv_query_mr)
