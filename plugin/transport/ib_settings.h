/* The NCCL_IB_* variables that the verbs back end follows, with NCCL's meanings and defaults. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

enum { IB_UNSET = -1, IB_ROUTING_BY_LINK = -2 };

struct address_range {
	struct in6_addr base; /* an IPv4 one is mapped, as in a GID */
	int bits;	      /* of those 128; 0 takes in every address */
};

struct ib_settings {
	int disable;
	int gid_index; /* or IB_UNSET */
	int roce_version;
	int family; /* AF_INET or AF_INET6 */
	struct address_range range;
	int routable_gid_index;
	int pkey_index;
	int traffic_class; /* or IB_UNSET */
	int service_level; /* or IB_UNSET */
	int timeout;	   /* 0 for none */
	int retry_count;
	int relaxed_ordering;
	int adaptive_routing; /* or IB_ROUTING_BY_LINK */
	int adaptive_routing_threshold;
	int queue_pairs;
};

/* Written only by ib_settings_load(), which runs while the plugin has no communicator. */
extern struct ib_settings ib_settings;

enum ib_scope {
	IB_SCOPE_PROVIDER,   /* decides whether verbs is used */
	IB_SCOPE_FILTER,     /* decides which ports are */
	IB_SCOPE_ANY,	     /* of the ports in use */
	IB_SCOPE_INFINIBAND, /* only those */
	IB_SCOPE_ROCE,
	IB_SCOPE_GID_CHOICE, /* RoCE ports, unless their GID is named */
};

struct ib_setting {
	const char *name;
	const char *fallback; /* the default, as one would type it; "" for automatic */
	const char *help;
	enum ib_scope scope;
	bool (*parse)(const struct ib_setting *setting, const char *text);
	int *value;
	int least, most;   /* of a number */
	int automatic;	   /* if not 0, the number that NCCL has for "unset" */
	const char *forms; /* of anything else */
};

/* Ends with a NULL name. */
extern const struct ib_setting ib_setting_table[];

/* A malformed value leaves the default. It is silent, since these mean nothing on other fabrics. */
void ib_settings_load(void);
/* Warns of each malformed value. */
void ib_settings_warn(void);
/* The environment's text, or NULL where the default is in effect. */
const char *ib_setting_given(const struct ib_setting *setting);

/* What a process's rails are. */
struct ib_use {
	bool has_ports; /* the host has an active one, in use or not */
	bool infiniband, roce;
	bool named_provider, named_rails; /* by RAILSCOPE_PROVIDER and RAILSCOPE_RAILS */
};

/* Why the NCCL_IB_* variable of this name has no effect, or NULL if it has one. */
const char *ib_setting_why_idle(const char *name, struct ib_use use);
