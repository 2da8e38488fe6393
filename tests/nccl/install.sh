#!/bin/sh
# Unpacks the static library and the headers of NCCL, as a suite of Debian has them now.
#
#   install.sh SUITE DIRECTORY
#
# apt gets a source list and a state of its own, so this needs no root and changes nothing else. It
# uses the mirror that the system's apt uses, or DEBIAN_MIRROR, and checks the archive's signature.
# DIRECTORY/version names the package's version, and is empty if the suite has no NCCL.
set -eu

suite=$1
mkdir -p "$2"
cd "$2"

keyring=/usr/share/keyrings/debian-archive-keyring.gpg

refuse() {
	echo "Cannot install NCCL from Debian $suite: $*" >&2
	exit 1
}

system_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1
}

# The system's settings still apply, such as a proxy, but not its sources, pins and hooks.
configure_apt() {
	mkdir -p apt/lists/partial apt/none
	echo "deb [signed-by=$keyring target=Packages] $mirror $suite contrib" >apt/sources.list
	cat >apt/config <<-END
		#clear APT::Default-Release;
		#clear APT::Update;
		APT::Sandbox::User "$(id -un)";
		Dir::Cache "$PWD/apt";
		Dir::Etc::Preferences "/dev/null";
		Dir::Etc::PreferencesParts "$PWD/apt/none";
		Dir::Etc::SourceList "$PWD/apt/sources.list";
		Dir::Etc::SourceParts "$PWD/apt/none";
		Dir::State::Lists "$PWD/apt/lists";
		Dir::State::status "/dev/null";
	END
}

unpack() {
	apt-get -qq -c apt/config download libnccl-dev
	dpkg-deb --fsys-tarfile libnccl-dev_*.deb |
		tar -x --touch --wildcards --transform 's,.*/,,' \
			--no-wildcards-match-slash './usr/lib/*/libnccl_static.a' './usr/include/nccl*.h'
	rm libnccl-dev_*.deb
}

[ "$(uname -m)" = x86_64 ] || refuse "the stand-in for CUDA knows only x86-64."
command -v apt-get >/dev/null || refuse "this system has no apt."
[ -r $keyring ] || refuse "its signature needs the package debian-archive-keyring."
mirror=${DEBIAN_MIRROR:-$(system_mirror)}
[ -n "$mirror" ] ||
	refuse "apt knows no mirror of Debian. Run apt-get update, or set DEBIAN_MIRROR to one's URL."

rm -rf apt version libnccl-dev_*.deb
configure_apt
apt-get -qq -c apt/config update --error-on=any

version=$(apt-cache -c apt/config show libnccl-dev 2>/dev/null | sed -n '/^Version: /{s///p;q}')
if [ -n "$version" ]; then
	echo "Installing NCCL $version from Debian $suite in $2"
	unpack
fi
rm -r apt
echo "$version" >version
