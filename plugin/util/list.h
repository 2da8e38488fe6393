/* A circular, intrusive list. A node that is in no list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
	struct list *next;
	struct list *previous;
};

static inline void list_init(struct list *node)
{
	node->next = node->previous = node;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

static inline void list_append(struct list *head, struct list *node)
{
	node->next = head;
	node->previous = head->previous;
	head->previous->next = node;
	head->previous = node;
}

/* For lists of things to do, which a node joins at most once. */
static inline void list_join(struct list *head, struct list *node)
{
	if (list_empty(node))
		list_append(head, node);
}

/* Harmless on a node that is in no list. */
static inline void list_remove(struct list *node)
{
	node->previous->next = node->next;
	node->next->previous = node->previous;
	list_init(node);
}

static inline void *list_item(const struct list *head, struct list *node, size_t offset)
{
	return node == head ? NULL : (char *)node - offset;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these take types and names */
#define owner_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Each gives NULL where there is none. */
#define list_first(head, type, member) \
	((type *)list_item(head, (head)->next, offsetof(type, member)))
#define list_next(head, item, type, member) \
	((type *)list_item(head, (item)->member.next, offsetof(type, member)))

/* The body may remove `item`, and no other. */
#define list_for_each(item, head, type, member) \
	for (type *item = list_first(head, type, member), *item##_after = NULL; \
	     item && (item##_after = list_next(head, item, type, member), true); \
	     item = item##_after)
/* NOLINTEND(bugprone-macro-parentheses) */
