#include "exporter/vigil.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Far more than a node has ranks, and far fewer than a process has descriptors. */
enum { HELD_MOST = 128 };

struct held {
	uint64_t process;
	int fd;
};

static void close_held(void *held)
{
	close(((struct held *)held)->fd);
}

static const struct process *find_process(const struct model *model, uint64_t id)
{
	for (size_t i = 0; i < model->process_count; i++)
		if (model->processes[i].header.self.process == id)
			return &model->processes[i];
	return NULL;
}

static bool is_held(const GArray *files, uint64_t process)
{
	for (unsigned i = 0; i < files->len; i++)
		if (g_array_index(files, struct held, i).process == process)
			return true;
	return false;
}

static void hold(GArray *files, const char *state_dir, uint64_t process)
{
	g_autofree char *path = g_strdup_printf("%s/" STATE_FILE_NAME_FORMAT, state_dir, process);
	struct held held = {process,
			    open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)};

	if (held.fd >= 0)
		g_array_append_val(files, held);
}

/* Returns whether its process may have more to tell. */
static bool visit(const struct held *held, const struct state_visitor *visitor)
{
	struct state_snapshot *snapshot = snapshot_new();
	enum skip_reason reason =
		snapshot ? state_read_file(held->fd, visitor->wants_events, snapshot)
			 : SKIP_CHANGING;
	bool lives = reason == SKIP_CHANGING;

	if (!reason && snapshot->header.self.process == held->process) {
		lives = !liveness_has_ended(snapshot->liveness);
		visitor->found(visitor->context, NULL, snapshot);
	}
	free(snapshot);
	return lives;
}

void vigil_follow(struct vigil *vigil, const struct model *model,
		  const struct state_visitor *visitor)
{
	if (!vigil->files) {
		vigil->files = g_array_new(false, false, sizeof(struct held));
		g_array_set_clear_func(vigil->files, close_held);
	}
	for (unsigned i = vigil->files->len; i--;) {
		const struct held *held = &g_array_index(vigil->files, struct held, i);
		const struct process *process = find_process(model, held->process);

		if ((process && !liveness_has_ended(process->liveness)) || visit(held, visitor))
			continue;
		g_array_remove_index_fast(vigil->files, i);
	}
	for (size_t i = 0; i < model->process_count && vigil->files->len < HELD_MOST; i++) {
		uint64_t id = model->processes[i].header.self.process;

		if (!liveness_has_ended(model->processes[i].liveness) && !is_held(vigil->files, id))
			hold(vigil->files, model->state_dir, id);
	}
}

void vigil_release(struct vigil *vigil)
{
	if (vigil->files)
		g_array_unref(vigil->files);
}
