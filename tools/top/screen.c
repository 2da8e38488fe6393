#include "tools/top/screen.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "plugin/util/numbers.h"
#include "tools/clock.h"

#define ENTER_SCREEN "\033[?1049h\033[?25l" /* the alternate one, with no cursor */
#define LEAVE_SCREEN "\033[?25h\033[?1049l"
#define START_LINE   "\033[%d;1H\033[K"
#define REVERSE	     "\033[7m"
#define NORMAL	     "\033[m"

static void take_terminal(struct screen *screen)
{
	struct termios settings = screen->settings_before;

	settings.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	if (screen->keys >= 0)
		tcsetattr(screen->keys, TCSANOW, &settings);
	fputs(ENTER_SCREEN, stdout);
}

static void return_terminal(const struct screen *screen)
{
	fputs(LEAVE_SCREEN, stdout);
	fflush(stdout);
	if (screen->keys >= 0)
		tcsetattr(screen->keys, TCSANOW, &screen->settings_before);
}

bool screen_open(struct screen *screen)
{
	static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
	sigset_t mask;

	sigemptyset(&mask);
	for (size_t i = 0; i < COUNT_OF(handled); i++)
		sigaddset(&mask, handled[i]);
	*screen = (struct screen){.signals = signalfd(-1, &mask, SFD_CLOEXEC)};
	if (screen->signals < 0)
		return false;
	sigprocmask(SIG_BLOCK, &mask, &screen->mask_before);
	screen->keys = tcgetattr(STDIN_FILENO, &screen->settings_before) ? -1 : STDIN_FILENO;
	take_terminal(screen);
	return true;
}

void screen_close(struct screen *screen)
{
	return_terminal(screen);
	close(screen->signals);
	sigprocmask(SIG_SETMASK, &screen->mask_before, NULL);
}

/* What is left for text, above the line of help. */
static struct winsize window(void)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || size.ws_row < 2 || !size.ws_col)
		size = (struct winsize){.ws_row = 24, .ws_col = 80};
	size.ws_row--;
	return size;
}

static const char *next_line(const char *text)
{
	text += strcspn(text, "\n");
	return *text ? text + 1 : text;
}

static void draw(struct screen *screen, const char *text)
{
	struct winsize size = window();
	int lines = 0, widest = 0;

	for (const char *line = text; *line; line = next_line(line), lines++)
		widest = MAX(widest, (int)strcspn(line, "\n"));
	screen->first_line = MAX(0, MIN(screen->first_line, lines - size.ws_row));
	screen->first_column = MAX(0, MIN(screen->first_column, widest - size.ws_col));
	for (int i = 0; i < screen->first_line; i++)
		text = next_line(text);
	for (int row = 1; row <= size.ws_row; row++, text = next_line(text)) {
		int length = (int)strcspn(text, "\n");
		int hidden = MIN(length, screen->first_column);

		printf(START_LINE "%.*s", row, MIN(length - hidden, size.ws_col), text + hidden);
	}
	printf(START_LINE REVERSE "%.*s" NORMAL, size.ws_row + 1, size.ws_col - 1,
	       text_format(" lines %d-%d of %d; arrows, space and b scroll; q quits ",
			   screen->first_line + 1, MIN(lines, screen->first_line + size.ws_row),
			   lines)
		       .s);
	fflush(stdout);
}

static bool obey_keys(struct screen *screen)
{
	const int page = window().ws_row, step = 8;
	const struct {
		const char *keys;
		int down, right;
	} moves[] = {
		{"j", 1, 0},	{"\033[B", 1, 0},     {"k", -1, 0},    {"\033[A", -1, 0},
		{" ", page, 0}, {"\033[6~", page, 0}, {"b", -page, 0}, {"\033[5~", -page, 0},
		{"l", 0, step}, {"\033[C", 0, step},  {"h", 0, -step}, {"\033[D", 0, -step},
	};
	char typed[64] = "";

	if (read(screen->keys, typed, sizeof(typed) - 1) <= 0 || strchr(typed, 'q'))
		return false;
	for (const char *at = typed; *at; at++) {
		for (size_t i = 0; i < COUNT_OF(moves); i++) {
			if (!strncmp(at, moves[i].keys, strlen(moves[i].keys))) {
				screen->first_line += moves[i].down;
				screen->first_column += moves[i].right;
			}
		}
	}
	return true;
}

static bool obey_signal(struct screen *screen)
{
	struct signalfd_siginfo info;

	if (read(screen->signals, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo != SIGTSTP)
		return info.ssi_signo == SIGWINCH;
	return_terminal(screen);
	raise(SIGSTOP);
	take_terminal(screen);
	return true;
}

bool screen_show(struct screen *screen, const char *text, int64_t duration)
{
	int64_t end = monotonic_now() + duration;

	for (int64_t left = duration; left > 0; left = end - monotonic_now()) {
		struct pollfd events[] = {
			{.fd = screen->signals, .events = POLLIN},
			{.fd = screen->keys, .events = POLLIN},
		};

		draw(screen, text);
		ppoll(events, 2, &(struct timespec){left / NS_PER_S, left % NS_PER_S}, NULL);
		if ((events[0].revents && !obey_signal(screen)) ||
		    (events[1].revents && !obey_keys(screen)) || ferror(stdout))
			return false;
	}
	return true;
}
