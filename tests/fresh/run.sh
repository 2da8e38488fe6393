#!/bin/sh
# Runs `make demo` and `make test` in a minimal Debian 12, as root and then as an ordinary user.
#
#   [MIRROR=url] [FRESH_USERS='root tester'] [FRESH_GOALS='demo test'] tests/fresh/run.sh DIRECTORY
#
# debootstrap makes the system in DIRECTORY, unless an earlier run has. The sources are always
# copied and built anew.
set -eu

die() {
	echo "$0: $*" >&2
	exit 2
}

host_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | head -n 1
}

bootstrap() {
	[ ! -e "$root" ] || [ -z "$(ls -A "$root")" ] ||
		die "$root is not a finished root of this script's; remove it, or name another"
	mirror=${MIRROR:-$(host_mirror)}
	[ -n "$mirror" ] || die "apt knows no Debian mirror on this host; set MIRROR"
	tools/packages.sh install fresh
	# In a namespace, so that an interrupted debootstrap leaves nothing mounted.
	unshare --mount debootstrap --variant=minbase --include=make bookworm "$root" "$mirror"
	# Packages are not to start services on the host's network.
	printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
	chmod +x "$root/usr/sbin/policy-rc.d"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/disposable"
	chroot "$root" useradd --create-home tester
	touch "$root/.railscope-fresh"
}

copy_host_settings() {
	cp -L /etc/hosts /etc/resolv.conf "$root/etc/"
	apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-(Date|Valid-Until)) ' \
		>"$root/etc/apt/apt.conf.d/host" || true
}

[ $# -eq 1 ] || die "give the directory for the root"
[ "$(id -u)" -eq 0 ] || die "debootstrap and pivot_root need root; use sudo"
root=$(realpath -m "$1")
cd "$(dirname "$0")/../.."

[ -e "$root/.railscope-fresh" ] || bootstrap
copy_host_settings
tar -cf "$root/railscope.tar" --exclude=./build --exclude-vcs --exclude=__pycache__ .

# Nothing of the host's environment goes in, and no process outlives the run.
exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin USERS="${FRESH_USERS:-root tester}" \
	GOALS="${FRESH_GOALS:-demo test}" \
	unshare --mount --ipc --pid --kill-child sh -c "$(cat tests/fresh/inside.sh)" inside.sh "$root"
