/* A listener cannot know whom it waits for, but the rest of the job may give it away. */
#pragma once

#include "tools/why/leads.h"

/* Who might owe this listener a connection: those of its job that wait for nothing. Free it. */
GPtrArray *suspects_for(const struct leads *leads, const struct process *listener);

/* Ranks that its job is known to have, and from which there is no evidence. Free it. */
GArray *ranks_missing(const GPtrArray *attempt);

/* Marks a listener's lead as guessed, and gives it a target if just one process fits. */
void guess_connector(const struct leads *leads, struct lead *lead);
