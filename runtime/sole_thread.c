#include "runtime/sole_thread.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

const void *_Atomic ej_sole_thread;
_Atomic bool ej_sole_thread_is_inside;

static pthread_once_t began = PTHREAD_ONCE_INIT, ended = PTHREAD_ONCE_INIT;

static long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

static void begin(void) {
    long commands = membarrier(MEMBARRIER_CMD_QUERY);
    if (commands < 0 || !(commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
    pthread_atfork(NULL, NULL, ej_sole_thread_leave); /* a child may lack that thread */
    ej_sole_thread = ej_this_thread();
}

/* After the barrier, the sole thread has either shown its flag or will see that it is sole no more.
 */
static void end(void) {
    ej_sole_thread = NULL;
    membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    while (ej_sole_thread_is_inside) sched_yield();
}

void ej_sole_thread_settle(void) {
    pthread_once(&began, begin);
    if (ej_sole_thread != ej_this_thread()) pthread_once(&ended, end);
}
