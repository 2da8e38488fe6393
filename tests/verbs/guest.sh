#!/bin/sh
# Inside the guest: wires up the NICs, and runs the command that boot.sh was given.
#
# There are two hosts' worth of Soft-RoCE NICs, a0 and a1, and b0 and b1. Each stands on a veth
# interface, eth-a0 say, whose other end, port-a0, is in a switch. A rail has a switch and a subnet
# to itself. All are in one network namespace, because this kernel's Soft-RoCE knows no others.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

# An interface takes packets from this machine's other addresses, and answers only for its own.
for setting in accept_local=1 rp_filter=0 arp_ignore=1; do
	echo "${setting#*=}" >"/proc/sys/net/ipv4/conf/default/${setting%=*}"
done
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6

{
	echo link set lo up
	for rail in 0 1; do
		echo "link add switch$rail up mtu 4200 type bridge mcast_snooping 0"
		for nic in a$rail:1 b$rail:2; do
			name=${nic%:*}
			echo "link add port-$name up mtu 4200 master switch$rail type veth peer name eth-$name mtu 4200"
			echo "address add 10.77.$rail.${nic#*:}/24 dev eth-$name"
			echo "link set eth-$name up"
		done
	done
} | ip -batch -
for name in a0 a1 b0 b1; do
	echo "link add $name type rxe netdev eth-$name"
done | rdma -b -
chmod a+rw /dev/infiniband/*

# libfabric reads all of this in each process, which takes seconds under emulation.
mount --bind /dev/null /proc/kallsyms

mkdir -p /tmp/build/tests
cd /tmp/build
cp -r /mnt/lib .
cp /mnt/tests/integration /mnt/tests/verbs tests
export TEST_GUEST=1 TEST_RAILS=a0,a1 IPATH_NO_BACKTRACE=1

set --
while read -r word; do
	set -- "$@" "$word"
done </run/command
prlimit --memlock=unlimited --nofile=65536 "$@"
