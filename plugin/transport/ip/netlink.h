/* One question to the kernel's routing netlink, and its answer. */
#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

/* Room for a request. Zero it. */
struct netlink_request {
	_Alignas(struct nlmsghdr) char bytes[256];
};

/* Returns the family's header, of `header_size` bytes, for the caller to fill in. */
void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
		    size_t header_size);

static inline struct nlmsghdr *netlink_message(struct netlink_request *request)
{
	return (struct nlmsghdr *)request->bytes;
}

/* Hands each message of the answer to `take`. Returns an errno value: EINTR for a torn dump. */
int netlink_ask(struct netlink_request *request, mnl_cb_t take, void *argument);

/* The attribute of that type among `size` bytes of them, or NULL. */
const struct nlattr *netlink_find_among(const void *attributes, size_t size, uint16_t type);
/* The same after a message's header, and inside another attribute, which may be NULL. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size,
				  uint16_t type);
const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type);

/* These give 0 and "" for NULL. */
uint32_t netlink_number(const struct nlattr *attribute);
const char *netlink_text(const struct nlattr *attribute);
