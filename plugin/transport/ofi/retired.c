#include "plugin/transport/ofi/retired.h"

#include <pthread.h>

#include "plugin/util/numbers.h"

/* No other lock is taken under this one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list shared = {&shared, &shared};

void retired_init(struct retired *retired, const struct quirks *quirks)
{
	*retired = (struct retired){.quirks = quirks};
	list_init(&retired->link);
	pthread_mutex_lock(&lock);
	if (quirks->domains_share_keys)
		list_append(&shared, &retired->link);
	pthread_mutex_unlock(&lock);
}

void retired_destroy(struct retired *retired)
{
	pthread_mutex_lock(&lock);
	list_remove(&retired->link);
	pthread_mutex_unlock(&lock);
}

void retired_add(struct retired *retired, const struct address *address)
{
	pthread_mutex_lock(&lock);
	retired->count = MIN(retired->count + 1, RETIRED_MAX);
	retired->addresses[retired->count - 1] = *address;
	pthread_mutex_unlock(&lock);
}

static bool lists(const struct retired *retired, const struct address *address)
{
	size_t compared = retired->quirks->write_address_bytes;

	for (unsigned i = 0; i < retired->count; i++) {
		if (!memcmp(address->bytes, retired->addresses[i].bytes,
			    compared ? compared : sizeof(address->bytes)))
			return true;
	}
	return false;
}

bool retired_holds(const struct retired *retired, const struct address *address)
{
	if (!retired->quirks->domains_share_keys)
		return lists(retired, address);

	bool held = false;

	pthread_mutex_lock(&lock);
	list_for_each (any, &shared, struct retired, link)
		held |= lists(any, address);
	pthread_mutex_unlock(&lock);
	return held;
}

void retired_clear(struct retired *retired)
{
	pthread_mutex_lock(&lock);
	retired->count = 0;
	pthread_mutex_unlock(&lock);
}

void retired_disown(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	list_init(&shared);
}
