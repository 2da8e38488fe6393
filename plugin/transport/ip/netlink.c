#include "plugin/transport/ip/netlink.h"

#include <errno.h>

#include "plugin/util/numbers.h"

/* The kernel fits the parts of a dump to the reader, from a page or 8 KiB upward. */
enum { ANSWER_BYTES = 16 * KIB };

void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
		    size_t header_size)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(request->bytes);

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | flags;
	return mnl_nlmsg_put_extra_header(message, header_size);
}

/* The kernel has each part ready by the time that the one before has been read. */
static int read_answer(struct mnl_socket *socket, bool in_parts, mnl_cb_t take, void *argument)
{
	_Alignas(struct nlmsghdr) char buffer[ANSWER_BYTES];
	int result;

	do {
		ssize_t size = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));

		result = size < 0 ? MNL_CB_ERROR
				  : mnl_cb_run(buffer, (size_t)size, 0, 0, take, argument);
	} while (in_parts && result == MNL_CB_OK);
	return result == MNL_CB_ERROR ? errno : 0;
}

int netlink_ask(struct netlink_request *request, mnl_cb_t take, void *argument)
{
	const struct nlmsghdr *message = netlink_message(request);
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (!socket)
		return errno;

	int error =
		mnl_socket_sendto(socket, message, message->nlmsg_len) < 0
			? errno
			: read_answer(socket, message->nlmsg_flags & NLM_F_DUMP, take, argument);

	mnl_socket_close(socket);
	return error;
}

const struct nlattr *netlink_find_among(const void *attributes, size_t size, uint16_t type)
{
	const char *end = (const char *)attributes + size;

	for (const struct nlattr *one = attributes;
	     mnl_attr_ok(one, (int)(end - (const char *)one)); one = mnl_attr_next(one)) {
		if (mnl_attr_get_type(one) == type)
			return one;
	}
	return NULL;
}

const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size, uint16_t type)
{
	return netlink_find_among(mnl_nlmsg_get_payload_offset(message, header_size),
				  mnl_nlmsg_get_payload_len(message) - NLMSG_ALIGN(header_size),
				  type);
}

const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type)
{
	return nest ? netlink_find_among(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest),
					 type)
		    : NULL;
}

uint32_t netlink_number(const struct nlattr *attribute)
{
	return attribute && !mnl_attr_validate(attribute, MNL_TYPE_U32)
		       ? mnl_attr_get_u32(attribute)
		       : 0;
}

const char *netlink_text(const struct nlattr *attribute)
{
	return attribute && !mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING)
		       ? mnl_attr_get_str(attribute)
		       : "";
}
