#!/bin/sh
# Runs a command in a QEMU guest that has Soft-RoCE NICs, on a copy of what was built.
#
#   [BUILD=build] tests/verbs/boot.sh COMMAND...
#
# The guest is emulated, has no NIC that leads out of it, and sees this host's files read-only.
set -eu

cd "$(dirname "$0")/../.."
build=$(realpath "${BUILD:-build}")
guest=$build/guest
modules='virtio_pci 9pnet_virtio 9p crc32_generic veth bridge rdma_rxe'
PATH=$PATH:/usr/sbin:/sbin

# Keeps the kernel, and the modules under names that sort in the order of their loading.
unpack_kernel() {
	package=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: //p' | head -n 1)
	[ -n "$package" ] || {
		echo "apt knows no linux-image-amd64. This needs Debian on x86-64, after apt-get update." >&2
		exit 1
	}
	echo "Downloading $package, to unpack it under $guest"
	rm -rf "$guest"
	mkdir -p "$guest/package" "$guest/root/modules"
	(cd "$guest/package" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
	dpkg-deb --fsys-tarfile "$guest"/package/*.deb | tar -x -C "$guest/package" \
		--exclude=gpu --exclude=ethernet --exclude=wireless --exclude=media --exclude=sound

	release=${package#linux-image-}
	depmod -b "$guest/package" "$release"
	# shellcheck disable=SC2086 # a list of words
	modprobe -d "$guest/package" -S "$release" --all --show-depends $modules |
		awk '$1 == "insmod" && !seen[$2]++ { print 100 + NR, $2 }' |
		while read -r place module; do
			cp "$module" "$guest/root/modules/$place-${module##*/}"
		done
	mv "$guest/package/boot/vmlinuz-$release" "$guest/kernel"
	rm -rf "$guest/package"
}

[ -f "$guest/kernel" ] || unpack_kernel
cp /bin/busybox tests/verbs/guest.sh "$guest/root"
cp tests/verbs/init.sh "$guest/root/init"
printf '%s\n' "$@" >"$guest/root/command"
(cd "$guest/root" && find . | busybox cpio -o -H newc 2>/dev/null) >"$guest/initrd"

share=local,security_model=none,readonly=on,multidevs=remap
# The guest's clock counts instructions, 2 ns each, so a slow host makes no probe time out.
# The plain CPU is the quick one: with more features, libc picks instructions that emulate slowly.
exec qemu-system-x86_64 -accel tcg -icount shift=1 -cpu qemu64 -m 3G -nic none \
	-nodefaults -display none -serial stdio -no-reboot \
	-virtfs "$share,mount_tag=host,path=/" -virtfs "$share,mount_tag=build,path=$build" \
	-kernel "$guest/kernel" -initrd "$guest/initrd" \
	-append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off init_on_alloc=0 cryptomgr.notests'
