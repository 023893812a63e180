/* Passes what user space has learned on to the kernel side's tables. */
#pragma once

#include "capture/capture.h"
#include "resolve/catalog/catalog.h"

struct teacher teacher_of(struct capture *capture);
