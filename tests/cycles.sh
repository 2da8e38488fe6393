#!/bin/sh
# Refuses files that depend on each other in a circle; `make lint` calls it.
#
#   cycles.sh includes FILE...   sources and headers, by their paths from the top of the tree
#   cycles.sh calls OBJECT...    the objects of one program, since two may define the same symbol
set -eu
export LC_ALL=C

# Each of these two prints a line for each dependency: FILE OTHER_FILE REASON.

includes() {
	awk -F '"' '
	function exists(path,    line, got) {
		got = getline line <path
		close(path)
		return got >= 0
	}
	/^# *include *"/ {
		beside = FILENAME
		sub(/[^\/]*$/, $2, beside)
		found = exists(beside) ? beside : exists("include/" $2) ? "include/" $2 : $2
		print FILENAME, found, "line " FNR
	}' "$@"
}

# Taking a function's address, or using a variable, ties two files as a call does.
calls() {
	symbols=$(nm --portability --print-file-name --extern-only "$@")
	printf '%s\n' "$symbols" | awk '
	{
		sub(/^.*\/obj\//, "", $1)
		sub(/\.o:$/, ".c", $1)
	}
	$3 ~ /^[Uvw]$/ { user[++uses] = $1; used[uses] = $2; next }
	{ owner[$2] = $1 }
	END {
		for (i = 1; i <= uses; i++)
			if (used[i] in owner)
				print user[i], owner[used[i]], used[i]
	}'
}

# tsort lists the files of each cycle under a heading. This adds what ties them together.
explain() {
	awk -v kind="$1" '
	function report(    i, j) {
		if (count)
			print "A cycle of " kind "; move what these files share below them:"
		for (i = 1; i <= count; i++)
			for (j = 1; j <= count; j++)
				if ((cycle[i], cycle[j]) in why)
					print "  " cycle[i] " -> " cycle[j] ":" why[cycle[i], cycle[j]]
		count = 0
	}
	/contains a loop/ { report(); next }
	$1 == "tsort:" { cycle[++count] = $2; next }
	{ why[$1, $2] = why[$1, $2] substr($0, length($1 " " $2) + 1) }
	END { report() }'
}

kind=${1:-}
case $kind in
includes) shift && dependencies=$(includes "$@") ;;
calls) shift && dependencies=$(calls "$@") ;;
*) echo "usage: $0 includes FILE... | calls OBJECT..." >&2 && exit 2 ;;
esac

cycles=$(printf '%s\n' "$dependencies" | cut -d ' ' -f 1,2 | sort -u | tsort 2>&1 >/dev/null) && exit
printf '%s\n' "$dependencies" "$cycles" | explain "$kind"
exit 1
