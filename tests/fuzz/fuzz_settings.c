/* A byte for the simulated provider, and then an environment: one NAME=value on each line. */
#include <string.h>
#include <unistd.h>

#include "plugin/topology/catalog.h"
#include "plugin/util/name_filter.h"
#include "plugin/util/parse.h"
#include "plugin/util/settings.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scene.h"
#include "tests/sim/run.h"

enum { VARIABLES_MAX = 16 };

static void check_value(const char *text)
{
	int64_t ns = -1;
	char *opposite = NULL;

	INSIST(duration_parse(text, &ns) ? ns >= 0 : ns == -1);
	/* A filter and its negation part the names between them. */
	if (*text && !strchr(" ^", *text) && asprintf(&opposite, "^%s", text) > 0)
		INSIST(name_filter_passes(text, "h0r1") != name_filter_passes(opposite, "h0r1"));
	free(opposite);
}

static void check_settings(void)
{
	settings_load();
	INSIST(settings.connect_timeout > 0 && settings.peer_timeout > 0 &&
	       settings.stuck_after > 0 && settings.probe_timeout > 0);
	INSIST(settings.probe_attempts > 0 && settings.rank >= RANK_UNKNOWN);
	INSIST(strlen(settings.job_id) < sizeof(settings.job_id));
}

static void check_devices(void)
{
	static struct catalog catalog;

	INSIST(catalog_load(&catalog) ? catalog.device_count > 0 : catalog.error.length > 0);
	INSIST(catalog.device_count <= DEVICES_MAX);
	for (const struct device *device = catalog.devices;
	     device < catalog.devices + catalog.device_count; device++) {
		INSIST(device->rail_count > 0 && device->rail_count <= DEVICE_RAILS_MAX);
		INSIST(strlen(device->name) < sizeof(device->name));
		device_log(device);
	}
	for_each_nic (nic, &catalog)
		catalog_why_unused(&catalog, nic);
	catalog_free(&catalog);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	char *text = strndup((const char *)data + 1, size - 1), *rest = text;
	char *variables[VARIABLES_MAX + 1] = {0};

	/* Each in a block of its own, so that ASan sees a read beyond its end. */
	for (unsigned i = 0; i < VARIABLES_MAX && rest; i++) {
		variables[i] = strdup(strsep(&rest, "\n"));
		check_value(strchr(variables[i], '=') ? strchr(variables[i], '=') + 1 : "");
	}
	scene_set_stage(data[0]);

	char **of_the_scene = environ;

	environ = variables;
	check_settings();
	check_devices();
	environ = of_the_scene;
	run_end();
	for (char **variable = variables; *variable; variable++)
		free(*variable);
	free(text);
	return 0;
}
