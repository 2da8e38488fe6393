#!/bin/sh
# What `make deb` does, from the top of the source tree: packs BUILD into a Debian package there.
#
#   [DEB_MAINTAINER='Name <address>'] [DEB_VERSION=version] [DEB_DIR=dir] deb.sh BUILD
set -eu
umask 022
# Dependencies are to come from the libraries of Debian's packages.
unset LD_LIBRARY_PATH

here=tools/packaging
tools/packages.sh install deb

release=$("$1/bin/railscope" --version)
version=${DEB_VERSION:-${release#railscope }}
# dpkg requires the field. Whoever hands the package on puts their own name in it.
maintainer=${DEB_MAINTAINER:-Local build <root@localhost>}
architecture=$(dpkg --print-architecture)
libdir=/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
package=${DEB_DIR:-$1}/railscope_${version#*:}_$architecture.deb

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/railscope

binaries() {
	find "$root/usr/bin" "$root$libdir" -type f -exec "$@" {} +
}

changelog() {
	cat <<-END
		railscope ($version) unstable; urgency=medium

		  * Package of $release.

		 -- $maintainer  $(date -uR -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
	END
}

stage() {
	DESTDIR=$root PREFIX=/usr LIBDIR=$libdir $here/install.sh install "$1"
	rm "$root/usr/share/railscope/manifest" # dpkg keeps its own
	binaries strip --strip-debug --remove-section=.comment
	case $version in
	*-*) log=changelog.Debian ;;
	*) log=changelog ;;
	esac
	changelog | gzip -9n >"$root/usr/share/doc/railscope/$log.gz"
	gzip -9nr "$root/usr/share/man"
	install -Dm 644 $here/debian/lintian-overrides "$root/usr/share/lintian/overrides/railscope"
}

describe() {
	install -Dm 755 -t "$root/DEBIAN" $here/debian/postinst $here/debian/prerm $here/debian/postrm
	changelog >"$work/debian/changelog"
	cp $here/debian/control "$work/debian/"
	cd "$work"
	binaries dpkg-shlibdeps --warnings=0
	dpkg-gencontrol -P"$root" -DMaintainer="$maintainer"
	cd "$root"
	find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
}

stage "$1"
(describe)
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
