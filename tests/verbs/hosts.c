#include "tests/verbs/hosts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ip(const char *lines)
{
	/* NOLINTNEXTLINE(cert-env33-c): the command is a constant */
	FILE *program = popen("ip -batch -", "w");

	REQUIRE(program && fputs(lines, program) >= 0 && !pclose(program), "ip failed: %s", lines);
}

void hosts_mend(void)
{
	ip("link set switch0 up\n"
	   "link set switch1 up\n"
	   "link set port-a0 up\n"
	   "link set port-b0 up\n");
}

void hosts_open(void)
{
	/* Elsewhere, interfaces with these names would be somebody's own. */
	REQUIRE(getenv("TEST_GUEST"), "these tests run in a guest: make test-verbs");
	hosts_mend();
	setenv("RAILSCOPE_RAILS", "a0,a1;b0,b1", 1);
	/* The two devices stand for two hosts, which cannot lend each other a NIC. */
	setenv("RAILSCOPE_STANDBY", "off", 1);
	sender = comm_open(0);
	receiver = comm_open(0);
}

struct link hosts_link(void)
{
	struct listener listener = listener_open(&receiver, 1);
	struct link link = link_through(&sender, 0, &listener);

	listener_close(&listener);
	return link;
}

void hosts_close(struct link *link)
{
	link_close(link);
	comm_close(&sender);
	comm_close(&receiver);
}

struct rail_counters counters_of(const char *rail)
{
	const struct state_file *file = state_read();

	for (uint32_t i = 0; i < file->header.rail_slot_count; i++) {
		if (strcmp(file->rails[file->rail_slots[i].rail].name, rail) == 0)
			return file->rail_slots[i].counters;
	}
	ck_abort_msg("rail %s has not been opened", rail);
}

uint64_t number_in(const char *path, const char *key)
{
	char text[4096] = "";
	FILE *file = fopen(path, "re");

	REQUIRE(file && fread(text, 1, sizeof(text) - 1, file), "cannot read %s", path);
	fclose(file);

	const char *found = strstr(text, key);

	REQUIRE(found, "%s has no %s", path, key);
	return strtoull(found + strlen(key), NULL, 10);
}
