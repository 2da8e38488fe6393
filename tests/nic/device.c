#include "tests/nic/device.h"

#include <arpa/inet.h>
#include <endian.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/qp.h"

#undef ibv_query_port

/* The InfiniBand specification's codes. That of the speed doubles with the rate, from EDR on. */
enum { WIDTH_4X = 2, SPEED_EDR = 32, PHYSICAL_LINK_UP = 5 };

static struct device *known;

int ibv_read_sysfs_file(const char *directory, const char *file, char *text, size_t size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, file);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -1;

	ssize_t length = read(fd, text, size - 1);

	close(fd);
	text[length < 0 ? 0 : length] = '\0';
	text[strcspn(text, "\n")] = '\0';
	return length < 0 ? -1 : (int)strlen(text);
}

const char *ibv_get_sysfs_path(void)
{
	return "/sys";
}

struct attribute {
	char text[64];
};

static struct attribute read_attribute(const struct ibv_device *device, const char *file)
{
	struct attribute value;

	if (ibv_read_sysfs_file(device->ibdev_path, file, value.text, sizeof(value.text)) < 0)
		fatal("%s has no %s", device->ibdev_path, file);
	return value;
}

static uint32_t read_number(const struct ibv_device *device, const char *file)
{
	return (uint32_t)strtoul(read_attribute(device, file).text, NULL, 0);
}

static struct device *describe(const char *uverbs_path)
{
	struct device *device = calloc(1, sizeof(*device));

	if (!device)
		fatal("out of memory");

	struct ibv_device *verbs = &device->verbs;
	char gid[sizeof(struct attribute) + 8];

	snprintf(verbs->dev_name, sizeof(verbs->dev_name), "%s", basename(uverbs_path));
	snprintf(verbs->dev_path, sizeof(verbs->dev_path), "%s", uverbs_path);
	ibv_read_sysfs_file(uverbs_path, "ibdev", verbs->name, sizeof(verbs->name));
	snprintf(verbs->ibdev_path, sizeof(verbs->ibdev_path), "/sys/class/infiniband/%s",
		 verbs->name);
	device->vendor = read_number(verbs, "device/vendor");
	device->part = read_number(verbs, "device/device");
	snprintf(gid, sizeof(gid), "fe80::%s", read_attribute(verbs, "node_guid").text);
	inet_pton(AF_INET6, gid, &device->gid);
	verbs->node_type = device->vendor == AMAZON ? IBV_NODE_UNSPECIFIED : IBV_NODE_CA;
	verbs->transport_type =
		device->vendor == AMAZON ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB;
	return device;
}

static struct device *find_or_describe(const char *uverbs_path)
{
	for (struct device *device = known; device; device = device->next) {
		if (!strcmp(device->verbs.dev_path, uverbs_path))
			return device;
	}

	struct device *device = describe(uverbs_path);

	device->next = known;
	return known = device;
}

/* A container sees every device in sysfs, and may have the files of none. */
static bool has_device_file(const char *uverbs_path)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/dev/infiniband/%s", basename(uverbs_path));
	return !access(path, F_OK);
}

struct ibv_device **ibv_get_device_list(int *count)
{
	glob_t found = {0};
	int listed = 0;

	glob("/sys/class/infiniband_verbs/uverbs*", 0, NULL, &found);

	struct ibv_device **list = calloc(found.gl_pathc + 1, sizeof(void *));

	process_lock();
	for (size_t i = 0; list && i < found.gl_pathc; i++) {
		if (has_device_file(found.gl_pathv[i]))
			list[listed++] = &find_or_describe(found.gl_pathv[i])->verbs;
	}
	process_unlock();
	globfree(&found);
	if (count)
		*count = listed;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
	return ((struct device *)device)->gid.global.interface_id;
}

int ibv_get_device_index(struct ibv_device *device)
{
	return (int)strtol(device->dev_name + strlen("uverbs"), NULL, 10);
}

struct ibv_context *ibv_open_device(struct ibv_device *verbs)
{
	struct device *device = (struct device *)verbs;

	process_lock();
	device->nic = nic_attach(&device->gid);
	process_unlock();

	if (!device->nic)
		return refuse(ENODEV);

	struct context *whole = allocate(sizeof(*whole));
	struct verbs_context *opened = &whole->verbs;

	opened->sz = sizeof(*opened);
	opened->context = (struct ibv_context){
		.device = verbs,
		.ops.post_recv = qp_post_recv,
		.cmd_fd = -1,
		.num_comp_vectors = 1,
		.abi_compat = __VERBS_ABI_IS_EXTENDED, /* NOLINT(performance-no-int-to-ptr) */
	};
	if (is_mlx5(&opened->context))
		mlx5_open(&opened->context);
	else
		opened->context.async_fd = eventfd(0, EFD_CLOEXEC);
	return &opened->context;
}

int ibv_close_device(struct ibv_context *context)
{
	if (is_mlx5(context))
		mlx5_close(context);
	close(context->async_fd);
	free((char *)context - offsetof(struct context, verbs.context));
	return 0;
}

/* A cut is silent, so EFA never has one. */
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	eventfd_t never;

	if (is_mlx5(context))
		return mlx5_get_async_event(context, event);
	return eventfd_read(context->async_fd, &never);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	const struct device *device = device_of(context);

	*attr = (struct ibv_device_attr){
		.fw_ver = "0.0.0.0",
		.node_guid = device->gid.global.interface_id,
		.sys_image_guid = device->gid.global.interface_id,
		.max_mr_size = UINT64_C(1) << 40,
		.page_size_cap = 4096,
		.vendor_id = device->vendor,
		.vendor_part_id = device->part,
		.max_qp = QPS_MAX,
		.max_qp_wr = SQ_DEPTH_MAX,
		.max_sge = EFA_SEND_SGES,
		.max_sge_rd = 1,
		.max_cq = CQS_MAX,
		.max_cqe = CQ_DEPTH_MAX,
		.max_mr = MRS_MAX,
		.max_pd = QPS_MAX,
		.max_ah = AHS_MAX,
		.max_pkeys = 1,
		.phys_port_cnt = 1,
	};
	if (is_mlx5(context))
		mlx5_query_device(attr);
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *result)
{
	uint32_t gbps = read_number(context->device, "ports/1/rate");
	struct ibv_port_attr attr = {
		.state = read_number(context->device, "ports/1/state"),
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = 1,
		.max_msg_sz = EFA_MESSAGE_BYTES,
		.pkey_tbl_len = 1,
		.active_width = WIDTH_4X,
		.active_speed = (uint8_t)(gbps * SPEED_EDR / 100),
		.phys_state = PHYSICAL_LINK_UP,
		.link_layer = IBV_LINK_LAYER_UNSPECIFIED,
	};

	if (is_mlx5(context))
		mlx5_query_port(nic_of(context), &attr);
	memcpy(result, &attr, offsetof(struct ibv_port_attr, port_cap_flags2));
	return port == 1 ? 0 : EINVAL;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	if (is_mlx5(context) && port == 1)
		return mlx5_query_gid(nic_of(context), index, gid);
	*gid = device_of(context)->gid;
	return port == 1 && index == 0 ? 0 : -1;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	if (is_mlx5(context) && port == 1)
		return mlx5_query_pkey(nic_of(context), index, pkey);
	*pkey = htobe16(0xffff);
	return port == 1 && index == 0 ? 0 : -1;
}
