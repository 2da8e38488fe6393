/* What the files of the stand-in share. */
#ifndef RAILSCOPE_TESTS_CUDA_STANDIN_H
#define RAILSCOPE_TESTS_CUDA_STANDIN_H

#include <err.h>
#include <stdlib.h>

#include "tests/nccl/cuda/cuda_runtime.h"

#define UNUSED __attribute__((unused))

/* NCCL might get over an error, and the test would then pass on something that it did not mean. */
#define give_up(...) errx(EXIT_FAILURE, "stand-in CUDA: " __VA_ARGS__)

#endif
