/* The thread pool. */
#ifndef EJ_RUNTIME_POOL_H
#define EJ_RUNTIME_POOL_H

typedef struct ej_pool ej_pool;

#endif
