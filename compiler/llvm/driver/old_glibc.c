/* LLVM's static libraries call arc4random, which came with glibc 2.36. They need nothing else past
 * 2.34, so this hidden stand-in lets one build run on Ubuntu 22.04 and RHEL 9. */
#include <stdint.h>
#include <sys/random.h>

/* LLVM names temporary files with it, and copes with a name that is taken. */
uint32_t ej_random_word(void) __asm__("__wrap_arc4random");
uint32_t ej_random_word(void) {
    uint32_t word;
    return getrandom(&word, sizeof word, 0) == sizeof word ? word : 0;
}
