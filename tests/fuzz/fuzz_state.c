/* State files, through the reader and all that uses it: metrics, status, evidence, `top`, `why`. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#include "common/pack.h"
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
	uint64_t flags;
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
	file->flags = excerpt->flags;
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
	char *arguments[] = {"why", option, directory, NULL};

	optind = 0;
	INSIST(why_main(3, arguments) <= EXIT_CANNOT_RUN);
}

/* Inside the compression, where a mutation of the packed bytes would never get. */
static void forge_pack(GByteArray *evidence, uint64_t flags)
{
	enum {
		LABEL_AT = EVIDENCE_MAGIC_BYTES + sizeof(struct record_head),
		PACKED_AT = LABEL_AT + sizeof(struct pack_label)
	};
	static Bytef plain[sizeof(struct state_snapshot)];
	uLongf size = sizeof(plain), packed;
	uint16_t forgery = (uint16_t)(flags >> 48);

	INSIST(uncompress(plain, &size, evidence->data + PACKED_AT, evidence->len - PACKED_AT) ==
	       Z_OK);
	memcpy(plain + (uint16_t)(flags >> 32) % (size - 1), &forgery, sizeof(forgery));
	packed = compressBound(size);
	g_byte_array_set_size(evidence, (unsigned)(PACKED_AT + packed));
	INSIST(compress2(evidence->data + PACKED_AT, &packed, plain, size, 0) == Z_OK);
	g_byte_array_set_size(evidence, (unsigned)(PACKED_AT + packed));
	memcpy(evidence->data + EVIDENCE_MAGIC_BYTES,
	       &(struct record_head){RECORD_PROCESS, evidence->len - LABEL_AT},
	       sizeof(struct record_head));
}

static void replace_with_pack(void *context, const char *name,
			      const struct state_snapshot *snapshot)
{
	const struct file *file = context;
	g_autoptr(GByteArray) evidence = evidence_new();

	(void)name;
	pack_abridged(evidence, snapshot);
	INSIST(evidence->len <= EVIDENCE_MAGIC_BYTES + PACK_BYTES_MOST);
	forge_pack(evidence, file->flags);
	INSIST(!ftruncate(file->fd, 0) && pwrite(file->fd, evidence->data, evidence->len, 0) > 0);
}

static void ignore(void *context, const char *name, enum skip_reason reason)
{
	(void)context, (void)name, (void)reason;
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
	for (size_t i = 0; i < count; i++)
		if (files[i].flags & EXCERPT_FORGED_PACK)
			state_scan(files[i].path, &(struct state_visitor){replace_with_pack, ignore,
									  &files[i], true});
	ask_why("--all");
	ask_why("--json");
	for (size_t i = 0; i < count; i++) {
		unlink(files[i].path);
		close(files[i].fd);
	}
	return 0;
}
