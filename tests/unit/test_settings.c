#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/util/settings.h"
#include "tests/support/suite.h"

TEST(the_manual_has_a_row_for_each_setting_with_its_default)
{
	FILE *manual = fopen("docs/settings.md", "re");
	const struct setting *setting = setting_table;
	char line[1024], row[256];

	ck_assert_msg(manual, "run this from the top of the source tree");
	while (fgets(line, sizeof(line), manual)) {
		if (strncmp(line, "| `RAILSCOPE_", strlen("| `RAILSCOPE_")) != 0)
			continue;
		ck_assert_msg(setting->name, "no such setting: %s", line);
		snprintf(row, sizeof(row), *setting->fallback ? "| `%s` | `%s` |" : "| `%s` | %s",
			 setting->name, setting->fallback);
		ck_assert_msg(strncmp(line, row, strlen(row)) == 0, "%s is not %s", line, row);
		setting++;
	}
	fclose(manual);
	ck_assert_ptr_null(setting->name);
}

TEST(the_rank_is_our_own_variable_or_else_the_innermost_launchers)
{
	clearenv();
	settings_load();
	ck_assert_int_eq(settings.rank, RANK_UNKNOWN);
	setenv("SLURM_PROCID", "1", 1);
	setenv("RANK", "9", 1);
	settings_load();
	ck_assert_int_eq(settings.rank, 9);
	setenv("RANK", "first", 1);
	settings_load();
	ck_assert_int_eq(settings.rank, 1);
	setenv("RAILSCOPE_RANK", " 4\r", 1);
	settings_load();
	ck_assert_int_eq(settings.rank, 4);
}
