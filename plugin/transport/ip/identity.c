#include "plugin/transport/ip/identity.h"

struct address ip_address(const struct nic *nic)
{
	pthread_mutex_lock(&nic->ip->lock);

	struct address address = nic->ip->address;

	pthread_mutex_unlock(&nic->ip->lock);
	return address;
}

static bool is_same(const struct address *a, const struct address *b)
{
	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

const struct interface_address *ip_choose_address(const struct survey *survey, unsigned index,
						  const char *name, int family,
						  const struct address *wanted)
{
	const char *label = strchr(name, ':') ? name : "";
	const struct interface_address *chosen = NULL;

	for (unsigned i = 0; i < survey->address_count; i++) {
		const struct interface_address *one = &survey->addresses[i];

		if (one->index != index || address_ip_family(&one->address) != family)
			continue;
		if (wanted && is_same(&one->address, wanted))
			return one;
		if (strcmp(one->label, label) == 0 &&
		    (!chosen || (chosen->tentative && !one->tentative)))
			chosen = one;
	}
	return chosen;
}

/* The paths warn of a loss, and say whom it cuts off. */
static void settle(struct nic *nic)
{
	bool down = !nic->ip->running || !nic->ip->addressed;

	if (down == nic->down)
		return;
	log_info("rail %s %s", nic->name,
		 !down		    ? "has its link and an address"
		 : nic->ip->running ? "has lost its address"
				    : "has lost its link");
	nic->down = down;
	nic->link_losses += down;
}

static bool has_own_name(const struct nic *nic, const struct interface *interface)
{
	return strcmp(interface->name, nic->ip->found.name) == 0;
}

bool ip_follow_link(struct nic *nic, const struct interface *interface)
{
	if (interface->index != nic->interface)
		return has_own_name(nic, interface);
	nic->ip->running = interface->running;
	settle(nic);
	return false;
}

bool ip_follow_address(struct nic *nic, const struct interface_address *address, bool added)
{
	if (address->index != nic->interface || !address->address.size)
		return false;
	return added ? !nic->ip->addressed : is_same(&address->address, &nic->ip->address);
}

/* One that has only been renamed is still the same NIC, unless another has taken its name. */
static const struct interface *find_interface(const struct nic *nic, const struct survey *survey)
{
	for_each_interface (interface, survey) {
		if (has_own_name(nic, interface))
			return interface;
	}
	return survey_find(survey, nic->interface);
}

static void move(struct nic *nic, const struct address *address)
{
	char text[sizeof(nic->address)];

	pthread_mutex_lock(&nic->ip->lock);
	nic->ip->address = *address;
	pthread_mutex_unlock(&nic->ip->lock);
	nic->address_changes++;
	address_describe(address, text, sizeof(text));
	log_info("rail %s now has the address %s", nic->name, text);
}

void ip_follow_survey(struct nic *nic, const struct survey *survey)
{
	struct ip_identity *ip = nic->ip;
	const struct interface *interface = find_interface(nic, survey);
	const struct interface_address *address =
		interface ? ip_choose_address(survey, interface->index, nic->name,
					      address_ip_family(&ip->address), &ip->address)
			  : NULL;

	ip->running = interface && interface->running;
	ip->addressed = address && !address->tentative;
	if (interface)
		nic->interface = interface->index;
	if (ip->addressed && !is_same(&address->address, &ip->address))
		move(nic, &address->address);
	settle(nic);
}
