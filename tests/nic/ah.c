#include "tests/nic/ah.h"

#include <stdlib.h>
#include <unistd.h>

#include "tests/nic/device.h"
#include "tests/nic/efadv.h"
#include "tests/nic/mlx5/mlx5.h"

uint16_t ah_find(const struct nic *nic, uint32_t pd, const union ibv_gid *gid)
{
	for (uint32_t number = 0; number < nic->file->ahs_used; number++) {
		const struct shared_ah *ah = &nic->file->ahs[number];

		if (ah->owner.pid && ah->owner.pd == pd && !memcmp(&ah->gid, gid, sizeof(*gid)))
			return (uint16_t)number;
	}
	return AH_UNKNOWN;
}

/* Returns its number, or -1. */
static int hold(const struct nic *nic, uint32_t pd, const union ibv_gid *gid)
{
	struct nic_file *file = nic->file;
	int number = ah_find(nic, pd, gid);

	if (number == AH_UNKNOWN) {
		number = table_claim(file->ahs, sizeof(file->ahs[0]), AHS_MAX, pd);
		if (number < 0)
			return -1;
		file->ahs[number].gid = *gid;
		file->ahs[number].references = 0;
		if ((uint32_t)number >= file->ahs_used)
			file->ahs_used = (uint32_t)number + 1;
	}
	file->ahs[number].references++;
	return number;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	const struct nic *nic = nic_of(pd->context);

	if (is_mlx5(pd->context))
		return mlx5_create_ah(pd, attr);
	process_lock();

	struct nic *remote = nic_attach(&attr->grh.dgid);

	nic_lock(nic);

	int number = remote ? hold(nic, pd->handle, &attr->grh.dgid) : -1;

	nic_unlock(nic);
	process_unlock();

	struct ah *ah = number < 0 ? NULL : malloc(sizeof(*ah));

	if (!ah)
		return refuse(remote ? ENOMEM : EINVAL);
	*ah = (struct ah){{pd->context, pd, (uint32_t)number}, remote};
	return &ah->verbs;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	const struct nic *nic = nic_of(ah->context);
	struct shared_ah *shared = &nic->file->ahs[ah->handle];

	if (is_mlx5(ah->context))
		return mlx5_destroy_ah(ah);
	process_lock();
	nic_lock(nic);
	if (shared->owner.pid == getpid() && !--shared->references)
		shared->owner.pid = 0;
	nic_unlock(nic);
	process_unlock();
	free(ah);
	return 0;
}

int efadv_query_ah(struct ibv_ah *ibvah, struct efadv_ah_attr *attr, uint32_t inlen)
{
	memset(attr, 0, inlen);
	attr->ahn = (uint16_t)ibvah->handle;
	return 0;
}
