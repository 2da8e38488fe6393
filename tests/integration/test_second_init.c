/* NCCL 2.28 to 2.30.2 open libnccl-net.so for an init that follows the last finalize. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "tests/integration/pair.h"
#include "tools/install.h"

#define DEFAULT_PLUGIN "libnccl-net.so"

static struct client load(const char *name, int abi)
{
	struct client plugin;
	char error[512];

	REQUIRE(client_load(&plugin, name, abi, error, sizeof(error)), "%s", error);
	return plugin;
}

static struct client open_by_name(const char *name, int abi)
{
	struct client comm = load(name, abi);

	OK(client_init(&comm, COMM_ID, log_to_memory));
	return comm;
}

static bool default_is_loaded(void)
{
	return dlopen(DEFAULT_PLUGIN, RTLD_LAZY | RTLD_NOLOAD);
}

/* Returns the path of a copy, in the test's directory, of a file of the build. */
static struct text copy_of(const char *part)
{
	struct text copy = text_format("%s/copy.so", scratch_dir());
	char path[PATH_MAX];

	ck_assert(install_find(part, path));

	int from = open(path, O_RDONLY), to = open(copy.s, O_WRONLY | O_CREAT, 0644);

	ck_assert_int_gt(sendfile(to, from, NULL, GiB), 0);
	close(from);
	close(to);
	return copy;
}

TEST_RANGE(an_init_after_the_last_finalize_finds_the_plugin_by_the_default_name, 11,
	   NCCL_ABI_NEWEST + 1)
{
	struct link link = pair_open(_i);

	pair_close(&link);
	for (int round = 0; round < 2; round++) {
		sender = open_by_name(DEFAULT_PLUGIN, _i);
		receiver = open_by_name(DEFAULT_PLUGIN, _i);
		ck_assert_str_eq(sender.name, "Railscope");
		link = link_open(&sender, &receiver);
		move_one(&link, MiB);

		/* NCCL looks for a profiler in the library that it has opened for the network. */
		const struct nccl_profiler_v5 *profiler = dlsym(sender.library, "ncclProfiler_v5");

		ck_assert_str_eq(profiler->name, "Railscope");
		pair_close(&link);
	}
	/* This also fails if a second copy of the plugin has made a second state file. */
	ck_assert_uint_eq(COMM_TOTAL(sent_bytes), 2UL * MiB);
}

TEST(the_default_name_is_taken_only_by_an_init_that_succeeds_from_abi_v11)
{
	struct client plugin = plugin_load(11);

	setenv("RAILSCOPE_RAILS", "no-such-nic", 1);
	GIVES(NCCL_INVALID_USAGE, client_init(&plugin, COMM_ID, log_to_memory));
	use_fabric(ONE_RAIL);
	plugin = comm_open(10);
	ck_assert(!default_is_loaded());
	plugin = comm_open(11);
	ck_assert(default_is_loaded());
	comm_close(&plugin);
}

TEST(another_plugin_keeps_the_default_name_until_it_is_unloaded)
{
	/* A copy of the alias that nobody fills in will do for another plugin. */
	void *other = dlopen(copy_of("lib/railscope/nccl-net-alias.so").s, RTLD_NOW);
	struct client first = comm_open(11);
	void *found = dlopen(DEFAULT_PLUGIN, RTLD_NOW);
	const struct nccl_net_v11 *table = dlsym(found, "ncclNetPlugin_v11");

	ck_assert(other && found == other && !table->name);
	dlclose(found);
	dlclose(other);

	struct client second = comm_open(11);

	ck_assert_str_eq(load(DEFAULT_PLUGIN, 11).name, "Railscope");
	comm_close(&first);
	comm_close(&second);
}

TEST(a_link_to_the_plugin_leads_to_its_alias)
{
	struct text link = text_format("%s/link.so", scratch_dir());
	char path[PATH_MAX];

	setenv("RAILSCOPE_STATE_DIR", "off", 1);
	ck_assert(install_find(INSTALLED_PLUGIN, path) && !symlink(path, link.s));

	struct client comm = open_by_name(link.s, 11);

	ck_assert(default_is_loaded());
	comm_close(&comm);
}

TEST(the_plugin_starts_without_its_alias)
{
	setenv("RAILSCOPE_STATE_DIR", "off", 1);

	struct client comm = open_by_name(copy_of(INSTALLED_PLUGIN).s, 11);

	ck_assert(!default_is_loaded());
	NOT_WARNED();
	comm_close(&comm);
}
