# Turns docs/settings.md into the body of a manual page. It knows only the Markdown used there.

function prose(text,    label) {
	while (match(text, /\[[^]]+\]\([^)]+\)/)) {
		label = substr(text, RSTART + 1, RLENGTH - 1)
		sub(/\]\(.*/, "", label)
		text = substr(text, 1, RSTART - 1) label substr(text, RSTART + RLENGTH)
	}
	sub(/^ +/, "", text)
	text = roff(text)
	while (sub(/`/, "\\fB", text))
		sub(/`/, "\\fR", text)
	return text
}

/^```/ { say((verbatim = !verbatim) ? ".EX" : ".EE"); next }
verbatim { say(roff($0)); next }
/^# / { say(".SH DESCRIPTION"); next }
sub(/^#+ /, "") { say(".SH " toupper($0)); next }
/^$/ { gap = 1; next }

/^\| `/ {
	cells = split($0, cell, /^\| | \| | \|$/)
	say(".TP")
	say(prose(cell[2] (cells > 4 ? " (default: " cell[3] ")" : "")))
	say(prose(cell[cells - 1]))
}
/^\|/ { next }

sub(/^- /, "") { say(".IP \\(bu 2") }
{ say(prose($0)) }
