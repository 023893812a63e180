/* Passes what user space has learned on to the kernel side's tables. */
#pragma once

#include "capture/capture.h"
#include "runtimes/answer_writer.h"

struct answer_writer answers_writer_of(struct capture *capture);
