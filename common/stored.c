#include "common/stored.h"

#include <fcntl.h>
#include <unistd.h>

struct stored_file {
	char magic[EVIDENCE_MAGIC_BYTES];
	struct record_head record;
	struct pack_label label;
	uint8_t packed[PACK_BYTES_MOST];
};

/* Reads up to `most` bytes. Returns the size of the whole, or 0. */
static size_t read_start(const char *path, struct stored_file *file, size_t most)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);

	if (fd < 0)
		return 0;

	ssize_t got = read(fd, file, most);
	off_t size = lseek(fd, 0, SEEK_END);

	close(fd);
	if (got < (ssize_t)offsetof(struct stored_file, packed) || !is_evidence(file, most) ||
	    file->record.kind != RECORD_PROCESS || file->record.bytes > PACK_BYTES_MOST ||
	    (size_t)size != offsetof(struct stored_file, label) + file->record.bytes)
		return 0;
	file->label.job_id[JOB_ID_BYTES - 1] = '\0';
	return (size_t)size;
}

size_t stored_label(const char *path, struct pack_label *label)
{
	struct stored_file file;
	size_t size = g_str_has_suffix(path, STORED_SUFFIX)
			      ? read_start(path, &file, offsetof(struct stored_file, packed))
			      : 0;

	if (size)
		*label = file.label;
	return size;
}

void stored_append(const char *path, GByteArray *evidence)
{
	struct stored_file file;
	size_t size = read_start(path, &file, sizeof(file));

	if (!size)
		return;
	if (!liveness_has_ended(file.label.liveness)) {
		file.label.liveness = LIVENESS_KILLED;
		file.label.in_place = false;
	}
	g_byte_array_append(evidence, (const uint8_t *)&file + EVIDENCE_MAGIC_BYTES,
			    (unsigned)size - EVIDENCE_MAGIC_BYTES);
}
