# Turns the help texts that render.sh gathers into the table that completion.bash reads.

function add(command, word) {
	if (!(command in words))
		order[++count] = command
	words[command] = words[command] " " word
}

/^@ / {
	command = parent = substr($0, 3)
	if (sub(/ [a-z]+$/, "", parent))
		add(parent, $NF)
	add(command, "--help")
}

/^Usage: .*(TRACE|DIR)/ { add(command, "=DIR") }
/^'railscope .*--version'/ { add(command, "--version") }

/^(  -., |      )--/ && match($0, /--[a-z.-]+( [A-Z][A-Z:,]*)?/) && !/--help/ {
	option = substr($0, RSTART, RLENGTH)
	sub(/ /, "=", option)
	add(command, option)
	if (/^  -/ && sub(/^[^=]*=/, "=", option))
		add(command, substr($0, 3, 2) option)
}

END {
	for (i = 1; i <= count; i++)
		printf "_railscope_words['%s']='%s '\n", order[i], words[order[i]]
}
