/* Turns the threads' running totals of time into rows, one slice's worth at a time. */
#pragma once

#include "resolve/rows/resolver.h"
#include "resolve/catalog/scan.h"

struct usages;

struct usages *usages_create(void);
void usages_destroy(struct usages *usages);

/* Adds what the thread has spent since its last reading. */
void usages_add(struct usages *usages, struct resolver *resolver, const struct usage *reading);
/* The same for all threads, at a slice's end. */
void usages_add_scan(struct usages *usages, struct resolver *resolver, const struct scan *scan);
