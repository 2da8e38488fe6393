#!/bin/sh
# What `make install` and `make uninstall` do, from the top of the source tree.
#
#   PREFIX=dir LIBDIR=dir [DESTDIR=dir] install.sh install BUILD | uninstall
#
# Installing lists what it makes in a manifest, so that uninstalling removes exactly that, whichever
# release made it. A directory is listed, with a final slash, only if it was not there before.
set -eu
umask 022
export LC_ALL=C
PATH=$PATH:/usr/sbin:/sbin

here=tools/packaging
render=$here/help/render.sh
plugin=libnccl-net-railscope.so

die() {
	echo "$0: $*" >&2
	exit 2
}

absolute() {
	case $2 in
	/*) realpath --canonicalize-missing --no-symlinks "$2" ;;
	*) die "$1 must be an absolute path, not '$2'" ;;
	esac
}

record() {
	printf '%s\n' "$1" >>"$DESTDIR$manifest"
}

make_directory() {
	new_directories=$(
		path=$1
		while [ -n "$path" ] && [ ! -d "$DESTDIR$path" ]; do
			printf '%s/\n' "$path"
			path=${path%/*}
		done
	)
	mkdir -p "$DESTDIR$1" || die "cannot make $DESTDIR$1; use sudo, or another PREFIX"
	[ -z "$new_directories" ] || record "$new_directories"
}

prepare() {
	make_directory "${1%/*}"
	record "$1"
}

# put MODE PATH, from standard input. A running job keeps the old file, and a starting one never sees
# half of the new.
put() {
	prepare "$2"
	draft=$DESTDIR$2.new
	if ! { cat >"$draft" && chmod "$1" "$draft" && mv -f "$draft" "$DESTDIR$2"; }; then
		rm -f "$draft"
		die "cannot write $DESTDIR$2"
	fi
}

# copy MODE DIRECTORY FILE...
copy() {
	mode=$1 directory=$2
	shift 2
	for file; do
		[ -d "$file" ] || put "$mode" "$directory/${file##*/}" <"$file"
	done
}

# generate PATH COMMAND... A pipe would hide the command's failure.
generate() {
	target=$1
	shift
	text=$("$@")
	printf '%s\n' "$text" | put 644 "$target"
}

# link TARGET PATH. It is relative, so that the tree can be moved.
link() {
	prepare "$2"
	ln -sfnr "$DESTDIR$1" "$DESTDIR$2"
}

unit() {
	escaped=$(printf '%s\n' "$PREFIX" | sed 's/%/%%/g; s/[\\&|]/\\&/g')
	sed "s|@PREFIX@|$escaped|" $here/systemd/railscope-exporter.service.in
}

install_all() {
	make_directory "${manifest%/*}"
	touch "$DESTDIR$manifest" || die "cannot write to $DESTDIR$PREFIX; use sudo, or another PREFIX"

	copy 755 "$PREFIX/bin" "$1/bin/railscope" "$1/bin/railscope-exporter"
	copy 644 "$LIBDIR" "$1/lib/$plugin" "$1/lib/libnccl-profiler-railscope.so" \
		"$1/lib/librailscope-tracepoints.so"
	copy 644 "$LIBDIR/railscope" "$1/lib/railscope/nccl-net-alias.so" # see plugin/nccl/alias.h
	link "$LIBDIR/$plugin" "$PREFIX/lib/railscope/$plugin" # see tools/install.c

	generate "$PREFIX/lib/systemd/system/railscope-exporter.service" unit
	put 644 "$PREFIX/lib/sysusers.d/railscope.conf" <$here/systemd/sysusers.conf
	put 644 "$PREFIX/lib/tmpfiles.d/railscope.conf" <$here/systemd/tmpfiles.conf

	for program in railscope railscope-exporter; do
		helps=$($render helps "$1/bin/$program")
		generate "$share/man/man1/$program.1" $render manual "$1/bin/$program" "$helps"
		generate "$share/bash-completion/completions/$program" \
			$render completion "$1/bin/$program" "$helps"
	done
	generate "$share/man/man7/railscope-settings.7" $render settings "$1/bin/railscope"

	copy 644 "$share/railscope/dashboards" dashboards/*
	link "$share/railscope/dashboards" "$share/doc/railscope/dashboards"
	copy 644 "$share/doc/railscope" README.md CHANGELOG.md
	copy 644 "$share/doc/railscope/docs" docs/*
	copy 644 "$share/doc/railscope/docs/internals" docs/internals/*
	copy 644 "$share/doc/railscope/docs/examples" docs/examples/*
	sort -u -o "$DESTDIR$manifest" "$DESTDIR$manifest"
}

uninstall_all() {
	if [ ! -e "$DESTDIR$manifest" ]; then
		echo "'make install' has put nothing under $DESTDIR$PREFIX. Was PREFIX another?"
		exit
	fi
	made=$(sort -r "$DESTDIR$manifest")
	# The manifest outlasts the files, so that after a failure the next try finds it.
	printf '%s\n' "$made" | grep -v '/$' | while IFS= read -r path; do
		rm -f "$DESTDIR$path"
	done
	rm "$DESTDIR$manifest"
	printf '%s\n' "$made" | grep '/$' | while IFS= read -r path; do
		[ ! -d "$DESTDIR$path" ] || rmdir --ignore-fail-on-non-empty "$DESTDIR$path"
	done
}

loader_searches_libdir() {
	ldconfig -vNX 2>/dev/null | sed -n 's|^\(/[^:]*\):.*|\1|p' | xargs -rd '\n' realpath -m |
		grep -qxF "$(realpath -m "$LIBDIR")"
}

DESTDIR=${DESTDIR:+$(realpath --canonicalize-missing "$DESTDIR")}
PREFIX=$(absolute PREFIX "${PREFIX:-/}")
PREFIX=${PREFIX%/}
LIBDIR=$(absolute LIBDIR "$LIBDIR")
share=$PREFIX/share
manifest=$share/railscope/manifest

case $1 in
install)
	install_all "$2"
	[ -z "$DESTDIR" ] || exit 0
	echo "Installed under $PREFIX/."
	{ loader_searches_libdir && ldconfig; } || echo "Jobs need $LIBDIR on their LD_LIBRARY_PATH."
	;;
uninstall)
	uninstall_all
	[ -n "$DESTDIR" ] || ! loader_searches_libdir || ldconfig || true
	;;
*) die "there is no action '$1'" ;;
esac
