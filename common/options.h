/* Reads a command's options, and writes its --help, from one table. */
#pragma once

#include <stdbool.h>

enum exit_status {
	EXIT_FINE = 0,
	EXIT_PROBLEM = 1, /* it ran, and found something wrong */
	EXIT_CANNOT_RUN = 2,
};

/* Prints the message, unless it is NULL, and points to --help. Returns EXIT_CANNOT_RUN. */
int usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct option_row;

/* Stores `text` in row->value. Returns NULL, or the forms that it would have accepted. */
typedef const char *option_reader(const struct option_row *row, const char *text);

struct option_row {
	const char *name;
	const char *argument; /* as --help shows it; NULL if there is none */
	option_reader *read;
	void *value;
	const char *help; /* lines of at most 56 characters */
	int least;	  /* for option_integer and option_bytes */
	int most;
	char letter;
};

option_reader option_flag;     /* bool */
option_reader option_text;     /* const char * */
option_reader option_integer;  /* int */
option_reader option_bytes;    /* uint64_t */
option_reader option_duration; /* int64_t, from 1 ms to a day, or to `most` days */

/*
 * `rows` ends with a zeroed row, and `about` is what --help prints above them. Returns false if the
 * command is not to run, because of --help or a mistake; *status is its exit status then.
 */
bool options_read(int argc, char **argv, const char *about, const struct option_row *rows,
		  int *status);

/* The same, but it leaves operands at argv[optind] and on, instead of refusing them. */
bool options_read_with_operands(int argc, char **argv, const char *about,
				const struct option_row *rows, int *status);

/* Reads a list with commas, giving each item to `read_item`, whose refusal it returns. */
const char *option_list(const struct option_row *row, const char *text, option_reader *read_item);
