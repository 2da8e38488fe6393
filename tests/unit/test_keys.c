/* Memory keys, on the real provider over loopback, which lets its caller choose them. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/topology/catalog.h"
#include "plugin/transport/transport.h"
#include "plugin/util/settings.h"
#include "tests/support/suite.h"

enum { KEYS = 512 };

static const struct transport *transport;

static void take_keys(uint64_t *keys)
{
	static struct catalog catalog;
	static char buffer[KIB];
	const struct memory_range range = {buffer, sizeof(buffer), .use = MEMORY_TARGET};
	struct rail_counters counters = {0};
	struct iface *iface = NULL;

	setenv("RAILSCOPE_RAILS", "lo", 1);
	settings_load();
	ck_assert(catalog_load(&catalog));
	transport = transport_of(catalog.devices[0].rails[0].nic);
	ck_assert(!transport->open(&(struct iface){catalog.devices[0].rails[0].nic, NULL, NULL,
						   &counters, .traffic_class = -1},
				   &iface));
	for (int i = 0; i < KEYS; i++) {
		struct iface_memory memory;

		ck_assert(!transport->register_memory(iface, &range, &memory));
		keys[i] = memory.key;
		transport->deregister_memory(&memory);
	}
	transport->close(iface);
	catalog_free(&catalog);
}

/* Chance puts a bit this far from even once in 10^17 runs. */
TEST(every_bit_of_a_key_is_as_likely_to_change_as_not)
{
	uint64_t keys[KEYS];

	take_keys(keys);
	for (int bit = 0; bit < 64; bit++) {
		int changes = 0;

		for (int i = 1; i < KEYS; i++)
			changes += (int)((keys[i] ^ keys[i - 1]) >> bit & 1);
		ck_assert_msg(abs(changes - KEYS / 2) < KEYS / 5, "bit %d changed %d times", bit,
			      changes);
	}
}

/* They would, if they came from a generator within the process. */
TEST(two_copies_of_a_process_share_no_key)
{
	uint64_t *theirs = mmap(NULL, KEYS * sizeof(*theirs), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint64_t ours[KEYS];
	int status = -1, shared = 0;
	pid_t twin = fork();

	take_keys(twin ? ours : theirs);
	if (!twin)
		_exit(0);
	ck_assert(waitpid(twin, &status, 0) == twin && status == 0);
	for (int i = 0; i < KEYS * KEYS; i++)
		shared += ours[i / KEYS] == theirs[i % KEYS];
	ck_assert_int_eq(shared, 0);
}
