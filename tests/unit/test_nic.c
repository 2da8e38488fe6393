/* What is read of an RDMA NIC, with libfabric's list and sysfs described here. */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "plugin/transport/nic.h"
#include "tests/support/suite.h"

static const struct nic_case {
	const char *provider, *domain;
	const char *rate; /* in sysfs, for the kernel's `card0` */
	uint32_t mbps;
} cases[] =
	{
		{"efa", "card0", "400 Gb/sec (4X NDR)\n", 400000},
		{"efa", "card0-rdm", "100 Gb/sec (4X EDR)\n", 100000},
		{"efa", "card0", "Invalid\n", 10000},
		{"efa", "card1", "400 Gb/sec (4X NDR)\n", 10000},
},
  *described;

static uint32_t described_release;

/* These stand in for the libraries' own throughout this program, but only while a case is set. */
int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	typeof(fi_getinfo) *real = dlsym(RTLD_NEXT, "fi_getinfo");

	if (!described)
		return real(version, node, service, flags, hints, info);
	*info = fi_allocinfo();
	(*info)->fabric_attr->prov_name = strdup(described->provider);
	(*info)->domain_attr->name = strdup(described->domain);
	return 0;
}

uint32_t fi_version(void)
{
	typeof(fi_version) *real = dlsym(RTLD_NEXT, "fi_version");

	return described_release ? described_release : real();
}

FILE *fopen(const char *filename, const char *modes)
{
	typeof(fopen) *real = dlsym(RTLD_NEXT, "fopen");

	if (described && strcmp(filename, "/sys/class/infiniband/card0/ports/1/rate") == 0)
		return fmemopen((char *)described->rate, strlen(described->rate), "r");
	return real(filename, modes);
}

TEST_EACH(sysfs_gives_the_speed_that_libfabric_does_not_know, cases)
{
	struct nic_list list;

	described = &cases[_i];
	setenv("FI_PROVIDER", "^verbs", 1);
	ck_assert(nic_list_load(&list, AF_UNSPEC));
	ck_assert_uint_eq(list.count, 1);
	ck_assert_uint_eq(list.nics[0].speed_mbps, described->mbps);
	nic_list_free(&list);
}

static const struct cxi_case {
	uint32_t release;
	const char *write_data, *refusal;
} cxi_cases[] = {
	{FI_VERSION(1, 22), "1", "before libfabric 2.5, cxi"},
	{FI_VERSION(2, 4), "1", "before libfabric 2.5, cxi"},
	{FI_VERSION(2, 5), "0", "Set FI_CXI_ENABLE_WRITEDATA=1"},
	{FI_VERSION(2, 5), "1", NULL},
};

TEST_EACH(cxi_is_refused_where_writes_carry_no_data, cxi_cases)
{
	static const struct nic_case slingshot = {"cxi", "cxi0", "", 0};
	const struct cxi_case *wanted = &cxi_cases[_i];
	struct nic_list list;

	described = &slingshot;
	described_release = wanted->release;
	setenv("FI_CXI_ENABLE_WRITEDATA", wanted->write_data, 1);
	ck_assert(nic_list_load(&list, AF_UNSPEC));
	if (wanted->refusal)
		ck_assert_ptr_nonnull(strstr(list.nics[0].unfit, wanted->refusal));
	else
		ck_assert_ptr_null(list.nics[0].unfit);
	nic_list_free(&list);
}
