#include "plugin/topology/reach.h"

enum reach reach_of(const struct nic *nic, const struct memory_range *range)
{
	(void)nic, (void)range;
	return REACH_PROVEN;
}
