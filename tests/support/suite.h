/*
 * Check tests that register themselves. Link with suite.c, which has main(); each test runs in a
 * process of its own, and `PROGRAM WORD...` runs those whose file or name contains a word.
 *
 *	TEST(an_empty_pool_has_nothing_to_give)
 *	{
 *		ck_assert_ptr_null(pool_take(&pool));
 *	}
 */
#pragma once

#include <check.h>

/* Runs once for each `_i` from `first` up to, but not including, `end`. */
#define TEST_RANGE(name, first, end) \
	static const TTest *name; \
	__attribute__((constructor)) static void enlist_##name(void) \
	{ \
		suite_enlist(name, first, end); \
	} \
	START_TEST(name)

#define TEST_EACH(name, array) TEST_RANGE(name, 0, (int)(sizeof(array) / sizeof((array)[0])))
#define TEST(name)	       TEST_RANGE(name, 0, 1)

void suite_enlist(const TTest *test, int first, int end);
