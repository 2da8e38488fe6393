# Turns the help texts that render.sh gathers into the body of a manual page.

function item(tag, text) {
	say(".TP")
	say("\\fB" roff(tag) "\\fR")
	if (text != "")
		say(roff(text))
}

/^@ / {
	top = !commands++
	if (commands <= 2)
		say(top ? ".SH SYNOPSIS" : ".SH COMMANDS")
	if (!top)
		say(".SS " substr($0, 3))
	next
}

sub(/^(Usage|  or): +/, "") {
	gap = in_usage = 1
	say("\\fB" roff($0) "\\fR")
	next
}

in_usage {
	if (top)
		say(".SH DESCRIPTION")
	gap = 1
	in_usage = 0
}

/^$/ { gap = 1; next }

match($0, /^ +(-., )?--[a-z.-]+( [A-Z][A-Z:,]*)?/) && /^(  -|      -)/ || match($0, /^  [a-z]+ /) {
	tag = substr($0, 1, RLENGTH)
	text = substr($0, RLENGTH + 1)
	sub(/^ +/, "", tag)
	sub(/^ +/, "", text)
	item(tag, text)
	next
}

/^Exit status/ { gap = 1 }

{
	sub(/^ +/, "")
	say(roff($0))
}
