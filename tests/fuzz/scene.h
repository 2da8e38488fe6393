/*
 * Two simulated hosts in the middle of their work. The scene is the same each time, down to its ids
 * and its clock, so what the peer was once recorded to send is valid in every later run.
 */
#ifndef RAILSCOPE_TESTS_FUZZ_SCENE_H
#define RAILSCOPE_TESTS_FUZZ_SCENE_H

#include "plugin/runtime/progress.h"
#include "tests/sim/caller/plain.h"

enum { VICTIM, PEER };

/* Of the victim. The first two are connected and have work posted; the others wait for the peer. */
enum scene_end { END_RECEIVING, END_SENDING, END_ACCEPTING, END_CONNECTING, SCENE_ENDS };

/* Each provider in each of these. */
enum scene_flavour { FLAVOUR_HOST, FLAVOUR_GPU, FLAVOUR_COUNT };
enum { SCENE_VARIANTS = FLAVOUR_COUNT * PERSONALITY_COUNT };

extern struct plain_end scene_ends[2][SCENE_ENDS];

/* Called for each message, and with 4 bytes for each stripe, that reaches the victim. */
extern void (*scene_on_arrival)(bool stripe, unsigned rail, const void *bytes, size_t size);

/* Only the simulated hardware, with no call to the plugin; ends with run_end(). */
void scene_set_stage(unsigned variant);
/* The same, and each host has called init. */
void scene_begin_idle(unsigned variant);
void scene_begin(unsigned variant);
void scene_end(void);

struct worker *scene_worker(unsigned host);
/* One round of this host's calls. */
void scene_step(unsigned host);
/* Nothing passes this rail of the victim's from now on, or everything does again. */
void scene_cut(unsigned rail, bool cut);
/* As if it had come from the network. */
void scene_deliver(bool stripe, unsigned rail, const void *bytes, size_t size);

#endif
