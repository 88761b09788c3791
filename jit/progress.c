/* The line that shows a long compile on a terminal. A thread of its own draws it, since the one
 * that compiles is busy. It writes to the descriptor, so it holds no lock that a `fork` could copy.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/arena.h"
#include "emberjit/emberjit.h"

#define ERASE_LINE "\r\033[K"

struct ej_progress {
    pthread_t thread;
    pid_t process;
    sem_t stopped;
    char subject[48]; /* so that the line fits 80 columns, and one erasure removes it */
};

static void draw(const char *line) {
    ssize_t written = write(STDERR_FILENO, line, strlen(line));
    (void)written;
}

static void *count_seconds(void *user) {
    ej_progress *progress = user;
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (int seconds = 1;; seconds++) {
        next.tv_sec++;
        if (sem_clockwait(&progress->stopped, CLOCK_MONOTONIC, &next) == 0) {
            if (seconds > 1) draw(ERASE_LINE);
            return NULL;
        }
        char line[128];
        snprintf(line, sizeof line, ERASE_LINE "emberjit: compiling %s (%d s)", progress->subject,
                 seconds);
        draw(line);
    }
}

ej_progress *ej_progress_start(const char *subject) {
    if (!isatty(STDERR_FILENO)) return NULL;
    ej_progress *progress = ej_heap_alloc(sizeof *progress);
    progress->process = getpid();
    for (size_t i = 0; subject[i] && i < sizeof progress->subject - 1; i++)
        progress->subject[i] = subject[i] >= ' ' && subject[i] <= '~' ? subject[i] : '?';
    sem_init(&progress->stopped, 0, 0);

    sigset_t all, before; /* Signals are for the program's own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&progress->thread, NULL, count_seconds, progress);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) return progress;
    free(progress);
    return NULL;
}

void ej_progress_stop(ej_progress *progress) {
    if (!progress) return;
    sem_post(&progress->stopped);
    if (progress->process == getpid()) pthread_join(progress->thread, NULL);
    free(progress);
}
