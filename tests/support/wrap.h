/* Declares the two names that the linker's --wrap gives a function. */
#pragma once

#define WRAP(function) typeof(function) __real_##function, __wrap_##function
