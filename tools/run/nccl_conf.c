#include "tools/run/nccl_conf.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"
#include "plugin/util/parse.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* NCCL cuts a value to this. */
enum { VALUE_BYTES_MAX = 1023 };

struct conf {
	void (*warn)(const char *warning);
	struct text path;
	int line;
	bool told_of_returns;
};

static json_t *origins; /* by variable */

const char *nccl_conf_origin(const char *name)
{
	return json_string_value(json_object_get(origins, name));
}

static void complain(const struct conf *conf, const char *subject, const char *complaint)
{
	conf->warn(text_format("%s:%d: '%s' %s.", conf->path.s, conf->line,
			       text_safe(subject, 64).s, complaint)
			   .s);
}

static const char *flaw_of_name(const char *name)
{
	if (!strncmp(name, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		return "is lost, because NCCL takes the byte order mark for part of the name. Save "
		       "the file without one";
	if (strstr(name, "export ") || strstr(name, "export\t"))
		return "is lost, because NCCL takes `export` for part of the name. Write "
		       "NAME=value";
	if (!*name || name[strspn(name, NAME_CHARACTERS)])
		return "is lost, because NCCL takes all before the = for the name, spaces too. "
		       "Write NAME=value";
	return NULL;
}

/* Railscope's own settings may have quotes and spaces around them. */
static const char *flaw_of_value(const char *name, const char *value)
{
	bool ours = !strncmp(name, "RAILSCOPE_", strlen("RAILSCOPE_"));
	size_t length = strlen(value);

	if (length > VALUE_BYTES_MAX)
		return "has a value of more than 1023 bytes, and NCCL cuts off the rest";
	if (strstr(value, " #") || strstr(value, "\t#"))
		return "has a comment in its value. Give the comment a line of its own";
	if (strchr(value, '$') || *value == '~')
		return "keeps its $ or ~, because no shell reads this file. Write the value out";
	if (!ours && length && (strchr("'\" \t", *value) || strchr(" \t", value[length - 1])))
		return "keeps the quotes or spaces around its value. Leave them out";
	return NULL;
}

static bool is_from(const struct conf *conf, const char *name)
{
	const char *origin = nccl_conf_origin(name);
	size_t length = strlen(conf->path.s);

	return origin && !strncmp(origin, conf->path.s, length) && origin[length] == ':';
}

static void assign(const struct conf *conf, const char *name, char *value)
{
	const char *flaw = flaw_of_value(name, value);
	const char *present = getenv(name);

	if (present) {
		if (is_from(conf, name) && strcmp(present, value) != 0)
			complain(conf, name, "is set twice, and NCCL keeps the first. Remove one");
		return;
	}
	if (flaw)
		complain(conf, name, flaw);
	value[strnlen(value, VALUE_BYTES_MAX)] = '\0';
	setenv(name, value, 0);
	json_object_set_new(origins, name, json_sprintf("%s:%d", conf->path.s, conf->line));
}

static void drop_carriage_return(struct conf *conf, const char *name, char *value)
{
	size_t length = strlen(value);

	if (!length || value[length - 1] != '\r')
		return;
	value[length - 1] = '\0';
	if (conf->told_of_returns || strncmp(name, "NCCL_", strlen("NCCL_")) != 0)
		return;
	conf->told_of_returns = true;
	complain(conf, name,
		 "ends in a carriage return, which NCCL before 2.30.3 keeps in the value for its "
		 "own use. Save the file with Unix line ends");
}

static bool has_inner_return(const char *line)
{
	const char *first = strchr(line, '\r');

	return first && first[strspn(first, "\r")];
}

static void read_line(struct conf *conf, char *line)
{
	const char *start = line + strspn(line, BYTE_ORDER_MARK " \t\r\n");
	char *value = line;

	line[strcspn(line, "\n")] = '\0';
	if (has_inner_return(line))
		complain(conf, line,
			 "runs on past a carriage return, which ends no line for NCCL. Save the "
			 "file with Unix line ends");
	if (!*start || *start == '#')
		return;
	strsep(&value, "=");
	if (!value) {
		complain(conf, trim(line), "has no =, so NCCL skips it. Write NAME=value");
	} else if (flaw_of_name(line)) {
		complain(conf, line, flaw_of_name(line));
	} else {
		drop_carriage_return(conf, line, value);
		assign(conf, line, value);
	}
}

static void read_lines(struct conf *conf, FILE *file)
{
	char *line = NULL;
	size_t room = 0;

	for (ssize_t length; (length = getline(&line, &room, file)) > 0;) {
		conf->line++;
		if (memchr(line, '\0', (size_t)length)) {
			complain(conf, line,
				 "is not plain text, and the rest is skipped. Save the file as "
				 "ASCII or UTF-8");
			break;
		}
		read_line(conf, line);
	}
	free(line);
}

static void read_file(const char *path, bool must_exist, void (*warn)(const char *warning))
{
	struct conf conf = {warn, .path = text_safe(path, 200)};
	FILE *file = fopen(path, "re");

	if (file)
		read_lines(&conf, file);
	if (file ? ferror(file) : must_exist || (errno != ENOENT && !access(path, F_OK)))
		warn(text_format("%s%s cannot be read, and NCCL will skip it in silence: %s.",
				 must_exist ? "NCCL_CONF_FILE=" : "", conf.path.s, strerror(errno))
			     .s);
	if (file)
		fclose(file);
}

static bool is_other_file(const char *path, const char *than)
{
	struct stat one, other;

	return !stat(path, &one) &&
	       (stat(than, &other) || one.st_dev != other.st_dev || one.st_ino != other.st_ino);
}

/* NCCL goes by HOME from 2.30.3 on, and before that by the user's account. */
static void read_users_file(void (*warn)(const char *warning))
{
	const struct passwd *account = getpwuid(getuid());
	const char *home = getenv("HOME");
	char path[PATH_MAX], former[PATH_MAX];

	if (!home && !account)
		return;
	snprintf(path, sizeof(path), "%s/.nccl.conf", home ?: account->pw_dir);
	snprintf(former, sizeof(former), "%s/.nccl.conf", account ? account->pw_dir : home);
	if (is_other_file(former, path))
		warn(text_format("NCCL before 2.30.3 reads %s, and later releases %s, as this "
				 "command does. Set NCCL_CONF_FILE to the one that you mean.",
				 text_safe(former, 160).s, text_safe(path, 160).s)
			     .s);
	read_file(path, false, warn);
}

void nccl_conf_load(void (*warn)(const char *warning))
{
	const char *named = getenv("NCCL_CONF_FILE");

	origins = origins ?: json_object();
	if (named && *named)
		read_file(named, true, warn);
	else
		read_users_file(warn);
	read_file("/etc/nccl.conf", false, warn);
}
