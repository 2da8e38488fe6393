# Completion for Railscope's programs.
# shellcheck shell=bash

# For each command: its subcommands, its options as --flag or --option=KIND, and =KIND for operands.
declare -gA _railscope_words

_railscope_paths() {
	compopt -o filenames 2>/dev/null
	case $1 in
	DIR) mapfile -t COMPREPLY < <(compgen -d -- "$2") ;;
	FILE | PATH | SUBJECT) mapfile -t COMPREPLY < <(compgen -f -- "$2") ;;
	esac
}

_railscope() {
	local command=${1##*/} current=$2 previous=$3 word words offers=
	COMPREPLY=()

	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ $word == -- ]]; then # what follows is another program's
			compopt -o default 2>/dev/null
			return
		fi
		[[ ! ${_railscope_words["$command $word"]-} ]] || command+=" $word"
	done
	words=${_railscope_words[$command]-}

	# Bash makes three words of --option=value.
	[[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
	if [[ $previous == -* && $words =~ " $previous="([^ ]+) ]]; then
		_railscope_paths "${BASH_REMATCH[1]}" "${current#=}"
		return
	fi

	for word in $words; do
		case $word in
		=*) [[ $current == -* ]] || { _railscope_paths "${word#=}" "$current" && return; } ;;
		-[a-z]*) ;;
		-*) offers+=" ${word%%=*}" ;;
		*) [[ $previous != "${command##* }" && $previous != "$1" ]] || offers+=" $word" ;;
		esac
	done
	mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$current")
}

