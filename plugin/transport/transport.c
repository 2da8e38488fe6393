#include "plugin/transport/transport.h"

#include "plugin/transport/memlock.h"

extern const struct transport ofi_transport, verbs_transport;

static const struct transport *const back_ends[] = {
	[BACK_END_OFI] = &ofi_transport, [BACK_END_VERBS] = &verbs_transport};

const struct transport *transport_of(const struct nic *nic)
{
	return back_ends[nic->provider->back_end];
}

void transports_before_fork(void)
{
	for (size_t i = 0; i < COUNT_OF(back_ends); i++) {
		if (back_ends[i]->before_fork)
			back_ends[i]->before_fork();
	}
}

void transports_after_fork(bool in_child)
{
	for (size_t i = 0; i < COUNT_OF(back_ends); i++) {
		if (back_ends[i]->after_fork)
			back_ends[i]->after_fork(in_child);
	}
	if (in_child)
		memlock_disown();
}
