/* State files, through the reader and all that uses it: the metrics, the status, `top` and `why`.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/status.h"
#include "exporter/exposition.h"
#include "tests/fuzz/excerpt.h"
#include "tests/fuzz/fuzz.h"
#include "tools/commands.h"
#include "tools/top/view.h"

/* So that no process has ended too long ago to be shown. */
#define GRACE (INT64_C(1) << 62)

enum { FILES_MAX = 2 };

static char directory[PATH_MAX / 2];

struct file {
	char path[PATH_MAX];
	int fd;
};

static void remove_directory(void)
{
	rmdir(directory);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	snprintf(directory, sizeof(directory), "%s/railscope-fuzz-XXXXXX",
		 getenv("TMPDIR") ?: "/dev/shm");
	INSIST(mkdtemp(directory) && freopen("/dev/null", "w", stdout));
	return atexit(remove_directory);
}

static void write_file(struct file *file, struct excerpt *excerpt)
{
	struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
	size_t latest = excerpt->header.survey_count % 2;

	if (excerpt->flags & EXCERPT_BEATING)
		excerpt->header.heartbeat = state_now();
	snprintf(file->path, sizeof(file->path), "%s/%016" PRIx64 STATE_FILE_SUFFIX, directory,
		 excerpt->header.self.process);
	file->fd = open(file->path, O_RDWR | O_CREAT, 0600);
#define WRITE_PART(member, place) \
	INSIST(pwrite(file->fd, &excerpt->member, sizeof(excerpt->member), \
		      (off_t)offsetof(struct state_file, place)) > 0);
	EXCERPT_PARTS(WRITE_PART, latest)
	INSIST(!ftruncate(file->fd, excerpt->flags & EXCERPT_CUT_SHORT
					    ? (off_t)(excerpt->flags >> 8 & 0x1fffff)
					    : (off_t)sizeof(struct state_file)));
	if (excerpt->flags & EXCERPT_LOCKED)
		fcntl(file->fd, F_OFD_SETLK, &lock);
}

/* No text from a file may end its label, or begin a line of its own. */
static void check_sample(const char *line)
{
	const char *at = line + strspn(line, "abcdefghijklmnopqrstuvwxyz_");
	char *end;

	INSIST(strncmp(line, "railscope_", strlen("railscope_")) == 0);
	for (char before = '{'; *at == before; before = ',') {
		at += 1 + strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_");
		INSIST(at[0] == '=' && at[1] == '"');
		for (at += 2; *at != '"'; at += *at == '\\' ? 2 : 1)
			INSIST(*at && (*at != '\\' || (at[1] && strchr("\\\"n", at[1]))));
		at += at[1] == '}' ? 2 : 1;
	}
	(void)strtod(at, &end);
	INSIST(*at == ' ' && end > at && !*end);
}

static void check_exposition(const struct model *model)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	INSIST(exposition_write(out, model, &(struct exporter_stats){0}) && !fclose(out));

	json_t *as_utf8 = json_stringn(text, size);

	INSIST(as_utf8 && strlen(text) == size);
	json_decref(as_utf8);
	for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		if (*line != '#')
			check_sample(line);
	}
	free(text);
}

/* Nothing from a file may reach a terminal as a control character. */
static void check_status(const struct model *model)
{
	json_t *status = status_document(model);
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	INSIST(status);
	top_view(out, status);
	fclose(out);
	for (size_t i = 0; i < size; i++)
		INSIST(text[i] == '\n' || (text[i] >= ' ' && text[i] <= '~'));
	free(text);
	json_decref(status);
}

static void ask_why(char *option)
{
	char *arguments[] = {"why", option, "--state-dir", directory, NULL};

	optind = 0;
	INSIST(why_main(4, arguments) <= EXIT_CANNOT_RUN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct excerpt excerpts[FILES_MAX];
	struct file files[FILES_MAX];
	struct model model = {0};
	size_t count = size > sizeof(excerpts[0]) ? FILES_MAX : 1;

	memcpy(memset(excerpts, 0, sizeof(excerpts)), data, MIN(size, sizeof(excerpts)));
	/* A look after each, so that the second follows on from the first, or replaces it. */
	for (size_t i = 0; i < count; i++) {
		write_file(&files[i], &excerpts[i]);
		INSIST(model_refresh(&model, directory, GRACE));
	}
	check_exposition(&model);
	check_status(&model);
	model_release(&model);
	ask_why("--all");
	ask_why("--json");
	for (size_t i = 0; i < count; i++) {
		unlink(files[i].path);
		close(files[i].fd);
	}
	return 0;
}
