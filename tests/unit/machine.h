/* A described host: a PCI tree as hwloc's XML, and the NICs that libfabric would list on it. */
#ifndef RAILSCOPE_TESTS_MACHINE_H
#define RAILSCOPE_TESTS_MACHINE_H

#include "plugin/topology/catalog.h"

/*
 * One character a part:
 *
 *	[ ]  a socket          ( )  a PCI switch      G  a GPU
 *	n    a NIC             p    another port of the NIC before it
 *	w    a NIC with a PCI link of twice the width
 *	m    a slow NIC        e    a RoCE NIC, where the others are InfiniBand
 *	x    a NIC that is down                       q  another port, which is down
 *	E    an Ethernet NIC with no RDMA
 *	V    the console's display adapter            S  an NVSwitch
 *	r    a NIC that is no PCI device
 *
 * A socket is one root complex, unless a | begins its next. The NICs are called nic0, nic1 and so
 *on, from the left.
 */
enum { NIC_MBPS = 100000, SLOW_NIC_MBPS = 25000, NIC_LINK_MBPS = 128000 };

/* Sets HWLOC_XMLFILE, and fills `found` with NICs of the provider. It lasts until the next call. */
struct catalog *machine_describe(const char *drawing, const char *provider);
/* The same, and then forms the devices, by the settings in the environment. */
struct catalog *machine_with_devices(const char *drawing);
void machine_form_devices(struct catalog *catalog);

/* For each device, its NICs' places from the left and then its GPU's, as in "0+1@0 2+3@1 4". */
const char *machine_devices(const struct catalog *catalog);
/* For each device, its standbys' places, or "-", as in "1,2 2,0 0,1 -". */
const char *machine_standbys(const struct catalog *catalog);

#endif
