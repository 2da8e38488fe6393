#include "tools/why/containers.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/trace/words.h"
#include "tools/why/evidence.h"

/* A tar file of compressed files is as deep as people go. 8,192 hosts of 8 ranks fit the size. */
enum { DEPTH_MOST = 2, MEMBER_BYTES_MOST = 1 << 30, BLOCK_BYTES = 1 << 16 };

struct reading {
	const char *path;
	const struct container_visitor *visitor;
	bool found;
	bool has_trace;
};

static void note_gap(const struct reading *reading, const char *what)
{
	add_line(reading->visitor->gaps, "%s %s.", path_text(reading->path).s,
		 text_safe(what, SIZE_MAX).s);
}

static void read_state_file(struct reading *reading, int fd)
{
	const struct container_visitor *visitor = reading->visitor;
	struct state_snapshot *snapshot = snapshot_new();
	enum skip_reason reason = snapshot ? state_read_file(fd, true, snapshot) : SKIP_UNREADABLE;

	if (reason)
		visitor->skipped(visitor->evidence.context, reason);
	else
		visitor->evidence.process(visitor->evidence.context, snapshot);
	free(snapshot);
}

static void read_evidence(struct reading *reading, int fd)
{
	g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);

	if (!file || !evidence_read(g_mapped_file_get_contents(file),
				    g_mapped_file_get_length(file), &reading->visitor->evidence))
		note_gap(reading, "is cut off or damaged, and only what is whole in it was read");
}

/* Returns a descriptor of the member's bytes, or -1. */
static int extract(struct reading *reading, struct archive *archive)
{
	g_autofree char *block = g_malloc(BLOCK_BYTES);
	int fd = memfd_create("member", MFD_CLOEXEC);
	ssize_t size;

	for (size_t total = 0; (size = archive_read_data(archive, block, BLOCK_BYTES)) > 0;) {
		total += (size_t)size;
		if (total > MEMBER_BYTES_MOST || write(fd, block, (size_t)size) != size)
			break;
	}
	if (!size)
		return fd;
	note_gap(reading, size < 0 ? archive_error_string(archive) ?: "is damaged"
				   : "holds a file of more than 1 GiB");
	close(fd);
	return -1;
}

static void read_any(struct reading *reading, int fd, unsigned depth);

/* `raw` makes a file that is only compressed look like an archive of one member. */
/* NOLINTNEXTLINE(misc-no-recursion): limited by DEPTH_MOST */
static void read_archive(struct reading *reading, int fd, unsigned depth)
{
	struct archive *archive = archive_read_new();
	unsigned gaps = reading->visitor->gaps->len;
	struct archive_entry *entry;

	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_bzip2(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_format_tar(archive);
	archive_read_support_format_zip(archive);
	archive_read_support_format_raw(archive);
	lseek(fd, 0, SEEK_SET);

	int result = archive_read_open_fd(archive, fd, BLOCK_BYTES);

	while (result >= ARCHIVE_WARN &&
	       (result = archive_read_next_header(archive, &entry)) >= ARCHIVE_WARN &&
	       result != ARCHIVE_EOF) {
		if (archive_format(archive) == ARCHIVE_FORMAT_RAW &&
		    archive_filter_count(archive) < 2)
			break;

		int member =
			archive_entry_filetype(entry) == AE_IFREG ? extract(reading, archive) : -1;

		reading->has_trace |=
			g_str_has_suffix(archive_entry_pathname(entry) ?: "", "/metadata");
		if (member >= 0) {
			read_any(reading, member, depth + 1);
			close(member);
		}
	}
	if (result < ARCHIVE_WARN && reading->found && gaps == reading->visitor->gaps->len)
		note_gap(reading, "is cut off or damaged, and only what is whole in it was read");
	archive_read_free(archive);
}

/* NOLINTNEXTLINE(misc-no-recursion): limited by DEPTH_MOST */
static void read_any(struct reading *reading, int fd, unsigned depth)
{
	uint64_t magic = 0;

	if (pread(fd, &magic, sizeof(magic), 0) != sizeof(magic))
		return;
	reading->found |= magic == STATE_MAGIC || is_evidence(&magic, sizeof(magic));
	if (magic == STATE_MAGIC)
		read_state_file(reading, fd);
	else if (is_evidence(&magic, sizeof(magic)))
		read_evidence(reading, fd);
	else if (depth < DEPTH_MOST)
		read_archive(reading, fd, depth);
}

/* A pipe can be read only once, and from its start. */
static int open_to_seek(const char *path)
{
	g_autofree char *bytes = NULL;
	struct stat status;
	gsize size;

	if (stat(path, &status) || !S_ISFIFO(status.st_mode))
		return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	int fd = g_file_get_contents(path, &bytes, &size, NULL) ? memfd_create("pipe", MFD_CLOEXEC)
								: -1;

	if (fd >= 0 && write(fd, bytes, size) != (ssize_t)size) {
		close(fd);
		return -1;
	}
	return fd;
}

bool container_read(const char *path, const struct container_visitor *visitor)
{
	struct reading reading = {path, .visitor = visitor};
	int fd = open_to_seek(path);

	if (fd < 0) {
		note_gap(&reading, text_format("cannot be read: %s", g_strerror(errno)).s);
		return false;
	}
	read_any(&reading, fd, 0);
	close(fd);
	if (reading.has_trace)
		note_gap(&reading, "holds a trace, which is read only once it is unpacked");
	return reading.found;
}
