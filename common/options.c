#include "common/options.h"

#include <assert.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"
#include "plugin/util/parse.h"

enum { ROWS_MAX = 32, FIRST_LONG_CODE = 256, HELP_COLUMN = 26 };

static struct text accepted_forms;

int usage_error(const char *format, ...)
{
	if (format) {
		va_list arguments;

		va_start(arguments, format);
		vwarnx(format, arguments);
		va_end(arguments);
	}
	fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
	return EXIT_CANNOT_RUN;
}

const char *option_flag(const struct option_row *row, const char *text)
{
	(void)text;
	*(bool *)row->value = true;
	return NULL;
}

const char *option_text(const struct option_row *row, const char *text)
{
	*(const char **)row->value = text;
	return *text ? NULL : "a text that is not empty";
}

const char *option_integer(const struct option_row *row, const char *text)
{
	if (integer_parse(text, row->least, row->most, row->value))
		return NULL;
	accepted_forms = text_format("a number from %d to %d", row->least, row->most);
	return accepted_forms.s;
}

const char *option_bytes(const struct option_row *row, const char *text)
{
	uint64_t *bytes = row->value;

	if (parse_bytes(text, bytes) && *bytes >= (uint64_t)row->least &&
	    *bytes <= (uint64_t)row->most)
		return NULL;
	accepted_forms =
		text_format("a size such as 4K or 1M, from %s to %s",
			    text_bytes((uint64_t)row->least).s, text_bytes((uint64_t)row->most).s);
	return accepted_forms.s;
}

const char *option_duration(const struct option_row *row, const char *text)
{
	int64_t *ns = row->value;

	if (duration_parse(text, ns) && *ns >= NS_PER_MS &&
	    *ns <= MAX(row->most, 1) * 86400 * NS_PER_S)
		return NULL;
	accepted_forms = text_format("a time such as 250ms, 2s or 1.5m, from 1ms to %s",
				     row->most ? text_format("%dd", row->most).s : "24h");
	return accepted_forms.s;
}

const char *option_list(const struct option_row *row, const char *text, option_reader *read_item)
{
	for (;; text++) {
		size_t length = strcspn(text, ",");
		const char *refusal = read_item(row, text_safe(text, length).s);

		text += length;
		if (refusal || !*text)
			return refusal;
	}
}

static void print_row(const struct option_row *row)
{
	int column = row->letter ? printf("  -%c, ", row->letter) : printf("      ");

	column += printf("--%s%s%s", row->name, row->argument ? " " : "",
			 row->argument ? row->argument : "");
	for (const char *line = row->help; *line; column = 0) {
		int length = (int)strcspn(line, "\n");

		printf("%*s%.*s\n", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length,
		       line);
		line += length + (line[length] == '\n');
	}
}

static void print_help(const char *about, const struct option_row *rows)
{
	printf("%s\n", about);
	for (const struct option_row *row = rows; row->name; row++)
		print_row(row);
	print_row(&(struct option_row){.name = "help", .letter = 'h', .help = "show this"});
}

static int code_of(const struct option_row *rows, const struct option_row *row)
{
	return row->letter ? row->letter : FIRST_LONG_CODE + (int)(row - rows);
}

static void describe_to_getopt(const struct option_row *rows, struct option *longs, char *letters)
{
	for (const struct option_row *row = rows; row->name; row++) {
		assert(row - rows < ROWS_MAX);
		*longs++ =
			(struct option){row->name, row->argument ? required_argument : no_argument,
					NULL, code_of(rows, row)};
		if (row->letter)
			*letters++ = row->letter;
		if (row->letter && row->argument)
			*letters++ = ':';
	}
	*longs = (struct option){"help", no_argument, NULL, 'h'};
	*letters = 'h';
}

static int read_one(const struct option_row *rows, int code)
{
	for (const struct option_row *row = rows; row->name; row++) {
		if (code_of(rows, row) != code)
			continue;

		const char *wanted = row->read(row, optarg);

		return wanted ? usage_error("--%s takes %s, not '%s'", row->name, wanted,
					    text_safe(optarg, SIZE_MAX).s)
			      : EXIT_FINE;
	}
	return usage_error(NULL); /* getopt has said what is wrong */
}

bool options_read_with_operands(int argc, char **argv, const char *about,
				const struct option_row *rows, int *status)
{
	struct option longs[ROWS_MAX + 2] = {0};
	char letters[2 * ROWS_MAX + 2] = {0};

	describe_to_getopt(rows, longs, letters);
	*status = EXIT_FINE;
	for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
		if (code == 'h') {
			print_help(about, rows);
			return false;
		}
		*status = read_one(rows, code);
		if (*status != EXIT_FINE)
			return false;
	}
	return true;
}

bool options_read(int argc, char **argv, const char *about, const struct option_row *rows,
		  int *status)
{
	if (!options_read_with_operands(argc, argv, about, rows, status))
		return false;
	if (optind < argc)
		*status = usage_error("unexpected argument '%s'",
				      text_safe(argv[optind], SIZE_MAX).s);
	return *status == EXIT_FINE;
}
