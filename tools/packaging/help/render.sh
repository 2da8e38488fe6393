#!/bin/sh
# Prints a manual page or a bash completion. They are made from --help and from docs/settings.md, so
# they cannot drift from those.
#
#   render.sh helps PROGRAM
#   render.sh manual|completion PROGRAM HELPS
#   render.sh settings PROGRAM
set -eu

here=$(dirname "$0")
program=$2
name=${program##*/}

# Those that a help text lists, and those that its usage lines name, as in "bench failover|scale".
subcommands() {
	sed -En "s/^  ([a-z]+)  +[a-z].*/\1/p; s/^(Usage|  or): +$1 ([a-z|]+)( .*)?\$/\2/p" |
		tr '|' '\n' | awk '!seen[$0]++'
}

# The help of a command and of all below it, each after a line "@ COMMAND".
helps() (
	help=$("$program" "$@" --help)
	printf '@ %s\n%s\n' "$name${*:+ $*}" "$help"
	for word in $(printf '%s\n' "$help" | subcommands "$name${*:+ $*}"); do
		helps "$@" "$word"
	done
)

title() {
	release=$("$program" --version)
	day=$(date -u +%F -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
	echo ".TH $(echo "$1" | tr '[:lower:]' '[:upper:]') $2 $day \"Railscope ${release##* }\""
}

# The page's own text, with standard input in place of the line "@BODY@".
page() {
	title "$1" "$2"
	sed -e '/^@BODY@$/{r /dev/stdin' -e 'd}' "$here/$1.$2.in"
}

case $1 in
helps)
	helps
	;;
manual)
	printf '%s\n' "$3" | awk -f "$here/roff.awk" -f "$here/manual.awk" | page "$name" 1
	;;
settings)
	awk -f "$here/roff.awk" -f "$here/settings.awk" docs/settings.md | page railscope-settings 7
	;;
completion)
	cat "$here/completion.bash"
	printf '%s\n' "$3" | awk -f "$here/completion.awk"
	echo "complete -F _railscope $name"
	;;
esac
