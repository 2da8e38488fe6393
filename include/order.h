#pragma once

/* What qsort() wants of two numbers. Chain further keys with `?:`. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
