#ifndef RAILSCOPE_ORDER_H
#define RAILSCOPE_ORDER_H

/* What qsort() wants of two numbers. Chain further keys with `?:`. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#endif
