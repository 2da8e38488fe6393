#!/busybox sh
# shellcheck shell=dash
# The guest's first process. It mounts the host's files, and runs guest.sh among them.
set -eu
/busybox mkdir -p /bin /host
/busybox --install -s /bin
trap 'reboot -f' EXIT

for module in /modules/*; do
	insmod "$module"
done

options=trans=virtio,version=9p2000.L,msize=512000,ro
mount -t 9p -o $options,cache=loose host /host
mount -t 9p -o $options build /host/mnt
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mkdir /host/dev/shm
for directory in dev/shm run tmp; do
	mount -t tmpfs tmpfs /host/$directory
done

cp /guest.sh /command /host/run
chroot /host /bin/sh /run/guest.sh
