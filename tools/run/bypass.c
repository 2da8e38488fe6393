#include "tools/run/bypass.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/run/nccl_conf.h"

#define OUR_NAME "Railscope"
#define REMEDY	 "Set NCCL_NET_PLUGIN=railscope and NCCL_NET=Railscope to use it."

static struct text assignment(const char *name)
{
	const char *origin = nccl_conf_origin(name);

	if (!getenv(name))
		return text_format("%s is unset", name);
	return text_format("%s is '%s'%s%s", name, text_safe(getenv(name), 100).s,
			   origin ? ", from " : "", origin ?: "");
}

/* The word may be a path, or a library's whole name. Another maker's library is never loaded. */
static bool names_us(const char *word)
{
	char target[PATH_MAX];

	return strcasestr(basename(strchr(word, '/') && realpath(word, target) ? target : word),
			  OUR_NAME);
}

/* As NCCL looks for it. It stays loaded, as it does there. */
static bool can_be_loaded(const char *word)
{
	char library[PATH_MAX];

	snprintf(library, sizeof(library), "libnccl-net-%s.so", word);
	return dlopen(word, RTLD_NOW | RTLD_LOCAL) ||
	       (!strchr(word, '/') && dlopen(library, RTLD_NOW | RTLD_LOCAL));
}

/* NCCL takes the first of a list that starts, unless NCCL_NET asks for one by its name. */
static struct text judge_list(char *list, bool asked_for)
{
	struct text cause = assignment("NCCL_NET_PLUGIN");
	const char *word = strsep(&list, ",");
	bool is_first = names_us(word);

	while (word && !names_us(word))
		word = strsep(&list, ",");
	if (!word)
		return text_format("%s, so NCCL does not load Railscope. " REMEDY, cause.s);
	if (!can_be_loaded(word))
		return text_format(
			"%s, and NCCL cannot load that: %s. Install the plugin, or put its "
			"directory on LD_LIBRARY_PATH.",
			cause.s, text_safe(dlerror() ?: "", 160).s);
	if (!is_first && !asked_for)
		return text_format("%s, so NCCL tries another plugin first. " REMEDY, cause.s);
	return (struct text){""};
}

struct text bypass_reason(void)
{
	const char *net = getenv("NCCL_NET");
	char list[PATH_MAX];

	if (net && strcasecmp(net, OUR_NAME) != 0)
		return text_format("%s, so NCCL takes no transport of another name. " REMEDY,
				   assignment("NCCL_NET").s);
	snprintf(list, sizeof(list), "%s", getenv("NCCL_NET_PLUGIN") ?: "");
	return judge_list(list, net);
}
