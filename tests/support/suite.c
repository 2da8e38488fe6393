#include "tests/support/suite.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The time limit only ends a hang: it allows for a sanitizer on a loaded machine. */
enum { TESTS_MAX = 1024, TIME_LIMIT_S = 120 };

static struct entry {
	const TTest *test;
	int first;
	int end;
} entries[TESTS_MAX];
static int entry_count;

void suite_enlist(const TTest *test, int first, int end)
{
	if (entry_count == TESTS_MAX) {
		fprintf(stderr, "More than %d tests: raise TESTS_MAX in %s\n", TESTS_MAX, __FILE__);
		abort();
	}
	entries[entry_count++] = (struct entry){test, first, end};
}

/* WORD:N takes only the run whose `_i` is N. */
static void add_tests(TCase *tests, char *word)
{
	char *only = word;
	int added = 0;

	strsep(&only, ":");
	for (const struct entry *entry = entries; entry < entries + entry_count; entry++) {
		if (!strstr(entry->test->name, word) && !strstr(entry->test->file, word))
			continue;
		for (int i = entry->first; i < entry->end; i++) {
			if (only && strtol(only, NULL, 10) != i)
				continue;
			tcase_add_loop_test(tests, entry->test, i, i + 1);
			added++;
		}
	}
	if (!added)
		errx(EXIT_FAILURE, "no test matches '%s'", word);
}

static Suite *select_tests(char **words)
{
	Suite *suite = suite_create(program_invocation_short_name);
	TCase *tests = tcase_create("test");

	tcase_set_timeout(tests, TIME_LIMIT_S);
	for (; *words; words++)
		add_tests(tests, *words);
	suite_add_tcase(suite, tests);
	return suite;
}

int main(int argc, char **argv)
{
	char *everything[] = {(char[]){""}, NULL};
	SRunner *runner = srunner_create(select_tests(argc > 1 ? argv + 1 : everything));

	srunner_run_all(runner, CK_ENV);

	int run = srunner_ntests_run(runner);
	int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	if (!run)
		fprintf(stderr, "No test was run.\n");
	return run && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
