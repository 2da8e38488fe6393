#include "exporter/store.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/text.h"
#include "order.h"

enum { DISK_BLOCK = 4096 };

char *store_default_directory(void)
{
	const char *of_service = g_getenv("STATE_DIRECTORY");

	if (of_service && *of_service)
		return g_strdup(of_service);
	return geteuid() ? g_build_filename(g_get_user_state_dir(), "railscope", NULL)
			 : g_strdup(STORE_DIR_DEFAULT);
}

static char *path_of(const struct store *store, uint64_t process)
{
	return g_strdup_printf("%s/%s" STORED_SUFFIX, store->directory, text_process(process).s);
}

static void note_failure(struct store *store, const char *why)
{
	if (!store->failures++)
		warnx("the evidence of ended jobs is lost with their state files: %s. Give "
		      "--evidence-dir a directory that can be written, or off",
		      why);
}

const struct stored *store_find(const struct store *store, uint64_t process)
{
	return g_hash_table_lookup(store->index, &process);
}

static void index_file(struct store *store, const char *path, bool troubled)
{
	struct stored stored = {.troubled = troubled};
	size_t size = stored_label(path, &stored.label);
	g_autofree char *own_path = path_of(store, stored.label.process);
	const struct stored *replaced = store_find(store, stored.label.process);

	if (!size || strcmp(path, own_path) != 0)
		return;
	stored.bytes = (size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
	/* A date in the future must not keep it forever. */
	stored.label.last_life =
		MIN(bounded_time(stored.label.last_life), bounded_time(stored.label.read_at));
	store->bytes += stored.bytes - (replaced ? replaced->bytes : 0);

	struct stored *entry = g_memdup2(&stored, sizeof(stored));

	g_hash_table_replace(store->index, &entry->label.process, entry);
}

void store_open(struct store *store)
{
	g_autoptr(GError) error = NULL;

	store->index = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	if (!store->directory)
		return;
	if (g_mkdir_with_parents(store->directory, 0755)) {
		note_failure(
			store,
			text_format("cannot make %s: %s", store->directory, g_strerror(errno)).s);
		return;
	}

	g_autoptr(GDir) entries = g_dir_open(store->directory, 0, &error);

	if (!entries)
		note_failure(store, error->message);
	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		g_autofree char *path = g_strdup_printf("%s/%s", store->directory, name);

		index_file(store, path, false);
	}
}

void store_put(struct store *store, const struct state_snapshot *snapshot, bool troubled)
{
	g_autoptr(GByteArray) evidence = evidence_new();
	g_autofree char *path = path_of(store, snapshot->header.self.process);
	g_autoptr(GError) error = NULL;

	pack_abridged(evidence, snapshot);
	if (g_file_set_contents_full(path, (const char *)evidence->data, evidence->len,
				     G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
				     0644, &error))
		index_file(store, path, troubled);
	else
		note_failure(store, error->message);
}

void store_get(const struct store *store, const struct stored *stored, GByteArray *evidence)
{
	g_autofree char *path = path_of(store, stored->label.process);

	stored_append(path, evidence);
}

static void discard(struct store *store, const struct stored *stored)
{
	g_autofree char *path = path_of(store, stored->label.process);

	unlink(path);
	store->bytes -= stored->bytes;
	g_hash_table_remove(store->index, &stored->label.process);
}

static int oldest_first(const void *a, const void *b)
{
	return ORDER(((const struct stored *)a)->label.last_life,
		     ((const struct stored *)b)->label.last_life);
}

struct user {
	uint64_t bytes;
	GQueue files; /* the oldest first */
};

static void free_user(void *user)
{
	g_queue_clear(&((struct user *)user)->files);
	g_free(user);
}

static void note_if_larger(void *owner, void *user, void *largest)
{
	struct user **so_far = largest;

	(void)owner;
	if (!*so_far || ((struct user *)user)->bytes > (*so_far)->bytes)
		*so_far = user;
}

/* So a job that restarts in a loop does not push out the evidence of another user's hang. */
static void make_room(struct store *store)
{
	g_autoptr(GHashTable) users =
		g_hash_table_new_full(g_int_hash, g_int_equal, g_free, free_user);
	g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(store->index), oldest_first);

	for (const GList *it = all; it; it = it->next) {
		const struct stored *stored = it->data;
		struct user *user = g_hash_table_lookup(users, &stored->label.owner);

		if (!user)
			g_hash_table_insert(users,
					    g_memdup2(&stored->label.owner, sizeof(uint32_t)),
					    user = g_new0(struct user, 1));
		user->bytes += stored->bytes;
		g_queue_push_tail(&user->files, it->data);
	}
	while (store->bytes > store->bytes_most) {
		struct user *largest = NULL;

		g_hash_table_foreach(users, note_if_larger, &largest);

		const struct stored *stored = g_queue_pop_head(&largest->files);

		largest->bytes -= stored->bytes;
		discard(store, stored);
	}
}

void store_trim(struct store *store)
{
	g_autoptr(GList) all = g_hash_table_get_values(store->index);
	int64_t now = state_now();

	for (const GList *it = all; it; it = it->next)
		if (now - ((struct stored *)it->data)->label.last_life > store->keep)
			discard(store, it->data);
	if (store->bytes > store->bytes_most)
		make_room(store);
}

void store_close(struct store *store)
{
	if (store->index)
		g_hash_table_destroy(store->index);
}
