#include "tests/unit/hca.h"

#include <arpa/inet.h>
#include <check.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/util/settings.h"

struct hca hca;

static union ibv_gid gids[HCA_GIDS];
static struct ibv_async_event events[HCA_EVENTS];
static int raised, delivered;
static struct catalog catalog;
static pid_t plugged_in_by;

static struct ibv_device **get_device_list(int *count)
{
	static struct ibv_device *list[] = {&hca.device, NULL};

	if (count)
		*count = 1;
	return list;
}

static void free_device_list(struct ibv_device **list)
{
	(void)list;
}

static struct ibv_context *open_device(struct ibv_device *device)
{
	struct ibv_context *context = calloc(1, sizeof(*context));

	ck_assert_ptr_nonnull(context);
	*context = (struct ibv_context){.device = device, .async_fd = eventfd(0, EFD_CLOEXEC)};
	hca.open_contexts++;
	return context;
}

static int close_device(struct ibv_context *context)
{
	close(context->async_fd);
	free(context);
	hca.open_contexts--;
	return 0;
}

static int query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	(void)context;
	*attr = (struct ibv_device_attr){.phys_port_cnt = HCA_PORTS};
	return 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	(void)context;
	memcpy(attr, &hca.ports[port], offsetof(struct ibv_port_attr, port_cap_flags2));
	return 0;
}

static int query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	(void)context, (void)port;
	*gid = gids[index];
	return 0;
}

static int query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	(void)context, (void)port;
	if (index > 1)
		return -1;
	*pkey = htobe16(hca.pkeys[index]);
	return 0;
}

/* Without an event it reads the descriptor, as libibverbs does, and so hangs if that blocks. */
static int get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	eventfd_t never;

	if (delivered == raised)
		return eventfd_read(context->async_fd, &never);
	*event = events[delivered++];
	hca.unacknowledged++;
	return 0;
}

static void ack_async_event(struct ibv_async_event *event)
{
	(void)event;
	hca.unacknowledged--;
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	static struct ibv_pd domain;

	domain.context = context;
	return &domain;
}

static int dealloc_pd(struct ibv_pd *domain)
{
	(void)domain;
	return 0;
}

__attribute__((format(printf, 5, 6))) static void
keep_warning(int level, unsigned long flags, const char *file, int line, const char *format, ...)
{
	size_t length = strlen(hca.warnings);
	va_list arguments;

	(void)flags, (void)file, (void)line;
	va_start(arguments, format);
	if (level == NCCL_LOG_WARN)
		vsnprintf(hca.warnings + length, sizeof(hca.warnings) - length, format, arguments);
	va_end(arguments);
}

/* The part of sysfs that tells the RoCE versions of the first port's GIDs. */
static const char *const directories[] = {"", "/ports", "/ports/1", "/ports/1/gid_attrs",
					  "/ports/1/gid_attrs/types"};

static struct line sysfs_path(size_t depth, int gid)
{
	struct line path = {0};

	line_add(&path, "%s%s", hca.device.ibdev_path, directories[depth]);
	if (gid >= 0)
		line_add(&path, "/%d", gid);
	return path;
}

static void unplug(void)
{
	if (getpid() != plugged_in_by)
		return;
	catalog_free(&catalog);
	for (int gid = 0; gid < HCA_GIDS; gid++)
		unlink(sysfs_path(COUNT_OF(directories) - 1, gid).s);
	for (size_t depth = COUNT_OF(directories); depth--;)
		rmdir(sysfs_path(depth, -1).s);
}

void hca_set_gids(const char *entries)
{
	memset(gids, 0, sizeof(gids));
	for (int index = 0; *entries; index++, entries += strspn(entries, " ")) {
		FILE *type = fopen(sysfs_path(COUNT_OF(directories) - 1, index).s, "we");
		int length = (int)strcspn(entries, " ");
		struct line ip = {0};

		ck_assert_ptr_nonnull(type);
		if (*entries != '-') {
			line_add(&ip, "%s%.*s",
				 memchr(entries, '.', (size_t)length) ? "::ffff:" : "", length - 2,
				 entries + 2);
			ck_assert_int_eq(inet_pton(AF_INET6, ip.s, &gids[index]), 1);
			fputs(*entries == '2' ? "RoCE v2\n" : "IB/RoCE v1\n", type);
		}
		fclose(type);
		entries += length;
	}
}

static void take_over_library(void)
{
	ck_assert(verbs_load());
	verbs = (struct verbs_library){
		.get_device_list = get_device_list,
		.free_device_list = free_device_list,
		.open_device = open_device,
		.close_device = close_device,
		.query_device = query_device,
		.query_port = query_port,
		.query_gid = query_gid,
		.query_pkey = query_pkey,
		.get_async_event = get_async_event,
		.ack_async_event = ack_async_event,
		.fork_init = verbs.fork_init,
		.alloc_pd = alloc_pd,
		.dealloc_pd = dealloc_pd,
	};
}

void hca_plug_in(uint8_t link_layer)
{
	take_over_library();
	hca = (struct hca){.device = {.name = "hca0",
				      .transport_type = IBV_TRANSPORT_IB,
				      .ibdev_path = "/tmp/railscope-hca-XXXXXX"},
			   .pkeys = {0xffff, 0x8005}};
	for (uint16_t port = 1; port <= HCA_PORTS; port++)
		hca.ports[port] =
			(struct ibv_port_attr){.state = port == 1 ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
					       .active_mtu = IBV_MTU_4096,
					       .gid_tbl_len = HCA_GIDS,
					       .lid = port,
					       .link_layer = link_layer};
	ck_assert_ptr_nonnull(mkdtemp(hca.device.ibdev_path));
	for (size_t depth = 1; depth < COUNT_OF(directories); depth++)
		mkdir(sysfs_path(depth, -1).s, 0700);
	plugged_in_by = getpid();
	atexit(unplug);
	hca_set_gids(link_layer == IBV_LINK_LAYER_ETHERNET
			     ? "1=fe80::1 2=fe80::1 1=10.0.0.1 2=10.0.0.1"
			     : "1=fe80::1");
	setenv("FI_PROVIDER", "verbs", 1);
	log_use(keep_warning);
}

void hca_raise(enum ibv_event_type type, int port)
{
	ck_assert_int_lt(raised, HCA_EVENTS);
	events[raised++] = (struct ibv_async_event){.element.port_num = port, .event_type = type};
}

struct catalog *hca_load(void)
{
	catalog_free(&catalog);
	settings_load();
	catalog_load(&catalog);
	return &catalog;
}

struct nic *hca_rail(void)
{
	ck_assert_msg(hca_load()->provider, "%s", catalog.error.s);
	return &catalog.found.nics[catalog.devices[0].rails[0].nic - catalog.found.nics];
}
