#!/bin/sh
# The system packages that Railscope needs, by their names in Debian 12 and Ubuntu 24.04.
#
#   packages.sh install SET   installs what is missing, as root or by sudo
#   packages.sh explain SET   prints the line that would, and fails if one is needed
set -eu

build='
gcc
libc6-dev
make
pkg-config
libfabric-dev
libibverbs-dev
libmnl-dev
libhwloc-dev
libjansson-dev
libmicrohttpd-dev
zlib1g-dev
liblttng-ust-dev
liblttng-ctl-dev
libbabeltrace2-dev
libglib2.0-dev
libcurl4-openssl-dev
libarchive-dev
'

deb='
dpkg-dev
'

test='
check
python3-pytest
python3-pytest-xdist
iproute2
nftables
util-linux
lttng-tools
babeltrace2
prometheus
prometheus-alertmanager
slurm-wlm
chromium
openssl
openmpi-bin
git
lintian
mandoc
systemd
python3-yaml
debian-archive-keyring
'

# Recommended where jobs run on InfiniBand or RoCE. The plugin finds libibverbs at run time.
rdma='
libibverbs1
ibverbs-providers
'

verbs='
check
iproute2
kmod
busybox-static
qemu-system-x86
'

fuzz='
clang
libclang-rt-dev
'

lint='
clang-format
clang-tidy
shellcheck
'

usage() {
	echo "Usage: $0 install|explain build|deb|test|rdma|verbs|fuzz|fresh|lint" >&2
	exit 2
}

# Prints, on one line, those of its arguments that are not installed.
missing_of() {
	for package; do
		dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
			grep -qx installed || printf ' %s' "$package"
	done
}

explain() {
	echo "Railscope needs packages that are not installed. To install them:"
	echo "  ${sudo:+sudo }apt-get update && ${sudo:+sudo }apt-get install --no-install-recommends$missing"
} >&2

# sudo may ask for a password only where somebody can type it.
may_install() {
	[ -z "$sudo" ] || { command -v sudo >/dev/null && { [ -t 0 ] || sudo -n true 2>/dev/null; }; }
}

install() {
	echo "Installing${sudo:+ by sudo}, with apt-get:$missing"
	# A stale or partly unreachable index may still hold what is needed.
	$sudo apt-get update -qq || true
	# shellcheck disable=SC2086 # a list of words
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
}

[ $# -eq 2 ] || usage
case $1 in
install | explain) ;;
*) usage ;;
esac
case $2 in
build) wanted=$build ;;
deb) wanted=$build$deb ;;
test) wanted=$build$deb$test ;;
rdma) wanted=$rdma ;;
verbs) wanted=$build$rdma$verbs ;;
fuzz) wanted=$build$fuzz ;;
fresh) wanted=debootstrap ;;
lint) wanted=$build$deb$test$lint ;; # the tests' sources are linted too, and need their headers
*) usage ;;
esac

if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
	echo "This system has no apt. Railscope needs its equivalents of these Debian packages:" >&2
	echo "$wanted" | xargs echo ' ' >&2
	# They may well be there, and the build will tell.
	[ "$1" = install ]
	exit
fi

# shellcheck disable=SC2086 # a list of words
missing=$(missing_of $wanted)
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" -eq 0 ] || sudo=sudo

if [ "$1" = install ] && may_install && install; then
	exit 0
fi
explain
exit 1
