/* What the stand-ins for CUDA's libraries share. Each exported function only passes its name and
 * its arguments to `warpwright exec`, which reads and writes the program's memory by itself. */
#pragma once
#include <stdint.h>

typedef uint64_t word;
enum { ARGUMENTS = 16 };

/* `major` is the version of the runtime that the program was linked with, or 0 for the driver. */
word warpwright_call(const char *name, uint32_t major, const word arguments[ARGUMENTS]);

/* Integers, pointers and structs of up to 16 bytes all travel in words, so one signature serves
 * every function. The words past a function's own arguments are read and not used. */
#define FORWARD(name)                                                                            \
    word name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j,    \
              word k, word l, word m, word n, word o, word p) {                                  \
        return warpwright_call(#name, MAJOR,                                                     \
                               (word[]){a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p});        \
    }
