# Plain text as roff. A hyphen that begins a word is an option's, and has to survive copying.
function roff(text) {
	gsub(/\\/, "\\e", text)
	while (match(text, /(^|[ ([`'])-[-a-z.]+/))
		text = substr(text, 1, RSTART - 1) minuses(substr(text, RSTART, RLENGTH)) \
			substr(text, RSTART + RLENGTH)
	gsub(/'/, "\\(aq", text)
	sub(/ +$/, "", text)
	sub(/^\./, "\\\&.", text)
	return text
}

function minuses(text) {
	gsub(/-/, "\\-", text)
	return text
}

# Blank lines only ask for a paragraph, because roff wants none beside a heading or an item.
function say(line) {
	if (gap && !after_heading && line !~ /^\.(S[HS]|[TI]P)/)
		print ".PP"
	while (!verbatim && length(line) > 80 && match(substr(line, 1, 80), /.* [^ .]/)) {
		print substr(line, 1, RLENGTH - 2)
		line = substr(line, RLENGTH)
	}
	print line
	gap = 0
	after_heading = line ~ /^\.S[HS]/
}
