/* Passes user space's answers on to the kernel side's tables. */
#pragma once

#include "capture/capture.h"
#include "runtimes/answer_writer.h"

/* The capture must outlive the writer. */
struct answer_writer answers_writer_of(struct capture *capture);
