#ifndef EJ_BASE_BUILD_ID_H
#define EJ_BASE_BUILD_ID_H

/* A hash of emberjit's sources and the LLVM version, made by cmake/build_id.cmake. It is part of
 * every cache key, so code from another build is never used. */
extern const char ej_build_id[];

#endif
