#include "plugin/topology/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "plugin/topology/down.h"
#include "plugin/topology/grouping.h"
#include "plugin/topology/nccl_settings.h"
#include "plugin/topology/standby.h"
#include "plugin/topology/subnet.h"
#include "plugin/transport/fallback.h"
#include "plugin/transport/ib_settings.h"
#include "plugin/util/environment.h"
#include "plugin/util/name_filter.h"
#include "plugin/util/settings.h"

static int wanted_family(void)
{
	struct line family = environment_text("NCCL_SOCKET_FAMILY");
	char shown[64];

	if (strcmp(family.s, "AF_INET") == 0)
		return AF_INET;
	if (strcmp(family.s, "AF_INET6") == 0)
		return AF_INET6;
	COPY_TEXT(shown, family.s);
	if (family.length)
		log_warn("NCCL_SOCKET_FAMILY=%s is not understood: it takes AF_INET or AF_INET6. "
			 "Using either.",
			 shown);
	return AF_UNSPEC;
}

/* Railscope's own settings are the more specific, and so come first. */
static bool is_disabled(const struct provider *provider)
{
	return provider->back_end == BACK_END_VERBS && ib_settings.disable && !*settings.provider &&
	       !*settings.rails;
}

/* The back ends apply FI_PROVIDER. `shm` reaches no other host, so it must be asked for. */
static bool provider_allowed(const struct provider *provider)
{
	const char *filter = getenv("FI_PROVIDER");
	char word[SETTING_BYTES + 2];

	if (!*settings.provider)
		return provider->kind != PROVIDER_LOCAL ||
		       (filter && *filter != '^' && strcasestr(filter, provider->name));
	snprintf(word, sizeof(word), ",%s,", settings.provider);
	return strcasestr(provider->asked_as, word);
}

static const struct nic *first_nic(const struct catalog *catalog, const char *provider)
{
	for_each_nic (nic, catalog) {
		if (strcasecmp(nic->provider->name, provider) == 0)
			return nic;
	}
	return NULL;
}

/* A provider that is asked for by its own name comes before a better one with that alias. */
static bool is_candidate(const struct catalog *catalog, const struct provider *provider)
{
	const struct nic *named = first_nic(catalog, settings.provider);

	if (named && !named->unfit)
		return provider == named->provider;
	return provider_allowed(provider) && !is_disabled(provider) &&
	       first_nic(catalog, provider->name);
}

static void explain_failure(struct catalog *catalog)
{
	struct line *error = &catalog->error;
	const struct provider *last = NULL;
	const char *filter = getenv("FI_PROVIDER");

	catalog->failure = error->length ? INIT_NO_RAILS : INIT_NO_PROVIDER;
	if (!error->length && *settings.provider)
		line_add(error, "RAILSCOPE_PROVIDER=%.64s matches no provider", settings.provider);
	else if (!error->length)
		line_add(error, "no provider reaches other hosts");
	if (filter)
		line_add(error, " with FI_PROVIDER=%.64s", filter);
	if (first_nic(catalog, "verbs") && is_disabled(first_nic(catalog, "verbs")->provider))
		line_add(error, " with NCCL_IB_DISABLE set");

	line_add(error, ". Correct or unset that; `railscope info` tells more. This host has");
	for_each_nic (nic, catalog) {
		if (nic->provider != last)
			line_add(error, "%s provider %s with", last ? ";" : "",
				 nic->provider->name);
		line_add(error, "%s %s%s", nic->provider == last ? "," : "", nic->name,
			 nic->down ? " (down)" : "");
		last = nic->provider;
	}
	line_add(error, last ? "." : " none.");
}

/* Falling back to a slower provider would hide what one setting can mend. */
static bool all_rails_fit(struct catalog *catalog)
{
	for_each_nic (nic, catalog) {
		if (!nic->unfit || grouping_why_unused(catalog, nic))
			continue;
		line_add(&catalog->error, "rail %s: %s.", nic->name, nic->unfit);
		return false;
	}
	return true;
}

static void set_unused_aside(const struct catalog *catalog)
{
	for_each_nic (nic, catalog) {
		if (grouping_why_unused(catalog, nic))
			nic_set_aside(nic);
	}
}

static bool adopt(struct catalog *catalog, const struct provider *provider)
{
	catalog->error = (struct line){0};
	if (provider->back_end == BACK_END_VERBS)
		ib_settings_warn();
	if (all_rails_fit(catalog) && down_leaves_a_rail(catalog) &&
	    fallback_is_allowed(provider, catalog->found.libfabric_version, &catalog->error) &&
	    nccl_settings_apply(catalog)) {
		catalog->provider = provider;
		set_unused_aside(catalog);
		standbys_choose(catalog->devices, catalog->device_count);
		down_rails_warn(catalog);
		subnets_warn(catalog);
		return true;
	}
	catalog->failure = INIT_NO_PROVIDER;
	catalog->device_count = 0;
	return false;
}

bool catalog_load(struct catalog *catalog)
{
	*catalog = (struct catalog){.failure = INIT_RESOURCES};
	name_filter_warn("NCCL_SOCKET_IFNAME");
	name_filter_warn("NCCL_IB_HCA");
	if (!nic_list_load(&catalog->found, wanted_family()) || !down_ports_sift(catalog)) {
		line_add(&catalog->error, "out of memory while listing the NICs");
		return false;
	}
	for (const struct provider *provider = providers; provider->name; provider++) {
		if (is_candidate(catalog, provider) && grouping_form(catalog, provider))
			return adopt(catalog, provider);
	}
	explain_failure(catalog);
	return false;
}

void catalog_free(struct catalog *catalog)
{
	nic_list_free(&catalog->found);
	nic_list_free(&catalog->spare);
	catalog->provider = NULL;
	catalog->device_count = 0;
}

const char *catalog_why_unused(const struct catalog *catalog, const struct nic *nic)
{
	if (!provider_allowed(nic->provider))
		return *settings.provider ? "RAILSCOPE_PROVIDER names another provider"
					  : "its provider reaches only this host";
	if (is_disabled(nic->provider))
		return "NCCL_IB_DISABLE is set";
	if (catalog->provider && nic->provider != catalog->provider)
		return "another provider is in use";
	return grouping_why_unused(catalog, nic);
}
