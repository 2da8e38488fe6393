/* Shows text that is replaced now and then on a full terminal screen, and scrolls it. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <termios.h>

struct screen {
	int signals;
	int keys; /* -1 unless standard input is a terminal */
	struct termios settings_before;
	sigset_t mask_before;
	int first_line;
	int first_column;
};

bool screen_open(struct screen *screen);
/* Shows ASCII `text` for `duration`. Returns false as soon as the user wants to leave. */
bool screen_show(struct screen *screen, const char *text, int64_t duration);
void screen_close(struct screen *screen);
