/* Settings as people type them, in the environment and in nccl.conf. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/util/log.h"
#include "plugin/util/name_filter.h"
#include "plugin/util/parse.h"
#include "plugin/util/settings.h"
#include "state_file.h"
#include "tests/preflight/described.h"
#include "tools/run/nccl_conf.h"
#include "tools/run/rank.h"

static struct line warnings;

static void keep_warning(const char *warning)
{
	line_add(&warnings, "%s\n", warning);
}

static void start_afresh(void)
{
	clearenv();
	rank_divert_warnings(keep_warning);
	log_use(rank_log);
}

static void assert_warning(const char *part)
{
	if (*part)
		ASSERT_HAS(warnings.s, part);
	else
		ck_assert_str_eq(warnings.s, "");
}

static void load_conf(const char *content)
{
	char path[] = "/tmp/railscope-conf-XXXXXX";
	int file = mkstemp(path);

	ck_assert_int_eq(write(file, content, strlen(content)), (ssize_t)strlen(content));
	close(file);
	setenv("NCCL_CONF_FILE", path, 1);
	nccl_conf_load(keep_warning);
	unlink(path);
}

static const struct {
	const char *content, *value, *warning;
} confs[] = {
	{"# a=b\n\n  # c=d\nNCCL_TRIED==eth1", "=eth1", ""},
	{"NCCL_TRIED==eth1\r\n", "=eth1", ":1: 'NCCL_TRIED' ends in a carriage return"},
	{"# site\rNCCL_TRIED=a\r", NULL, "runs on past a carriage return"},
	{"NCCL_TRIED=a\nNCCL_TRIED=b\n", "a", ":2: 'NCCL_TRIED' is set twice"},
	{"\nexport NCCL_TRIED='a'\n", NULL, ":2: 'export NCCL_TRIED' is lost"},
	{"NCCL_TRIED = a\n", NULL, "spaces too"},
	{" NCCL_TRIED=a\n", NULL, "spaces too"},
	{"\xef\xbb\xbfNCCL_TRIED=a\n", NULL, "byte order mark"},
	{"NCCL_TRIED: a\n", NULL, "has no ="},
	{"NCCL_TRIED=\"a\"\n", "\"a\"", "keeps the quotes"},
	{"NCCL_TRIED=a # b\n", "a # b", "has a comment"},
	{"NCCL_TRIED=$HOME\n", "$HOME", "no shell reads"},
};

TEST_EACH(nccl_conf_sets_what_nccl_would_and_warns_of_the_rest, confs)
{
	start_afresh();
	load_conf(confs[_i].content);
	ck_assert_pstr_eq(getenv("NCCL_TRIED"), confs[_i].value);
	ck_assert_int_eq(!nccl_conf_origin("NCCL_TRIED"), !confs[_i].value);
	assert_warning(confs[_i].warning);
}

TEST(the_environment_wins_over_nccl_conf)
{
	start_afresh();
	setenv("RAILSCOPE_WORKERS", "2", 1);
	load_conf("RAILSCOPE_WORKERS=3\nRAILSCOPE_RAILS='a,b'\r\n");
	settings_load();
	ck_assert_int_eq(settings.workers, 2);
	ck_assert_str_eq(settings.rails, "a,b");
	ck_assert_ptr_null(nccl_conf_origin("RAILSCOPE_WORKERS"));
	ASSERT_HAS(nccl_conf_origin("RAILSCOPE_RAILS"), ":2");
	assert_warning("");
}

TEST(a_conf_file_that_is_named_must_exist)
{
	start_afresh();
	setenv("NCCL_CONF_FILE", "/nonesuch/nccl.conf", 1);
	nccl_conf_load(keep_warning);
	assert_warning("NCCL_CONF_FILE=/nonesuch/nccl.conf cannot be read");
}

TEST(the_plugin_warns_of_a_line_that_nccl_has_misread)
{
	start_afresh();
	setenv("MY_NCCL_HOME", "/opt", 1);
	setenv("# NCCL_DEBUG", "INFO", 1);
	settings_load();
	assert_warning("");
	setenv("export RAILSCOPE_RAILS", "'a,b'", 1);
	settings_load();
	assert_warning("'export RAILSCOPE_RAILS' is no variable's name");
}

static const struct {
	const char *text, *directory;
} state_dirs[] = {
	{"0", ""},
	{"false", ""},
	{" OFF\r", ""},
	{"no", ""},
	{"none", ""},
	{"1", STATE_DIR_DEFAULT},
	{"", STATE_DIR_DEFAULT},
	{"'/run/a b'", "/run/a b"},
	{"./0", "./0"},
};

TEST_EACH(a_switch_is_no_state_directory, state_dirs)
{
	struct text copy = text_format("%s", state_dirs[_i].text);

	start_afresh();
	setenv("RAILSCOPE_STATE_DIR", state_dirs[_i].text, 1);
	settings_load();
	ck_assert_str_eq(settings.state_dir, state_dirs[_i].directory);
	ck_assert_str_eq(directory_parse(copy.s, STATE_DIR_DEFAULT) ?: "", settings.state_dir);
}

static const struct {
	const char *filter, *passed, *warning;
} filters[] = {
	{"eth0,eth1", "eth0 eth1 eth10 ", ""},
	{"=eth1\r", "eth1 ", ""},
	{"eth0 eth1", "eth0 eth1 eth10 ", "NCCL_SOCKET_IFNAME=eth0 eth1 has a space"},
	{"=eth0;eth1", "eth0 eth1 ", "semicolon"},
	{"\"^eth\"", "ib0 ", "has quotes"},
	{"^eth0,^ib", "eth1 eth10 ", "after its start"},
	{"eth*", "", "wildcard"},
};

TEST_EACH(a_filter_passes_what_was_meant_or_is_warned_of, filters)
{
	static const char *const names[] = {"eth0", "eth1", "eth10", "ib0", NULL};
	struct line passed = {0};

	start_afresh();
	for (const char *const *name = names; *name; name++)
		if (name_filter_passes(filters[_i].filter, *name))
			line_add(&passed, "%s ", *name);
	ck_assert_str_eq(passed.s, filters[_i].passed);
	setenv("NCCL_SOCKET_IFNAME", filters[_i].filter, 1);
	name_filter_warn("NCCL_SOCKET_IFNAME");
	assert_warning(filters[_i].warning);
}

static const char *const second_port_excluded[] = {"^mlx5_0:2", "^=mlx5_0:2\r", "mlx5_0:1,mlx5_1"};

TEST_EACH(a_filter_with_a_port_means_that_port_alone, second_port_excluded)
{
	ck_assert(name_filter_passes_port(second_port_excluded[_i], "mlx5_0", 1));
	ck_assert(!name_filter_passes_port(second_port_excluded[_i], "mlx5_0:2", 2));
	ck_assert(name_filter_passes_port(second_port_excluded[_i], "mlx5_1:2", 2));
}
