/* Declares the two names that the linker's --wrap gives a function. */
#ifndef RAILSCOPE_TESTS_WRAP_H
#define RAILSCOPE_TESTS_WRAP_H

#define WRAP(function) typeof(function) __real_##function, __wrap_##function

#endif
