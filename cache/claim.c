/* A claim is a lock on a range of an empty file, so the kernel releases it when its holder dies.
 * The lock belongs to the open file and not to the process, so threads exclude each other too. The
 * id picks where the range starts, and its length is the holder's process id. By that, a waiter
 * reads the holder's CPU clock, and tells a long compile from a process that is stopped. */
#include "cache/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/arena.h"

enum {
    PROCESS_ID_BITS = 23,
    STALLED_MS = 2000,     /* with no CPU time */
    MOST_WAIT_MS = 120000, /* for a holder that is stuck while its other threads run */
    MOST_HOLDERS = 2,      /* if these leave nothing in the store, nor will the next */
    FIRST_PAUSE_US = 1000,
    LONGEST_PAUSE_US = 16000
};

/* 0 if the clock cannot be read. */
static int64_t read_ns(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool open_file(ej_claim *claim, const ej_folder *folder, ej_hash id) {
    ej_bytes path = {0};
    if (folder->path && ej_folder_create(folder) && ej_folder_file(folder, ".claims", &path) &&
        !ej_folder_is_exposed(folder, path.data)) {
        claim->descriptor =
            open(path.data, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
        claim->is_open = claim->descriptor >= 0;
    }
    ej_bytes_fini(&path);
    claim->offset = (int64_t)(id.low >> (PROCESS_ID_BITS + 2) << PROCESS_ID_BITS);
    claim->began_ms = read_ns(CLOCK_MONOTONIC) / 1000000;
    claim->pause_us = FIRST_PAUSE_US;
    return claim->is_open;
}

static struct flock range(const ej_claim *claim, short type) {
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = claim->offset, .l_len = getpid()};
}

/* A holder in another namespace of process ids has no clock here, and so counts as stalled. */
static bool is_worth_waiting_for(ej_claim *claim, pid_t holder) {
    clockid_t clock;
    int64_t cpu_ns = clock_getcpuclockid(holder, &clock) == 0 ? read_ns(clock) : 0;
    int64_t now_ms = read_ns(CLOCK_MONOTONIC) / 1000000;
    if (holder != claim->holder || cpu_ns != claim->holder_cpu_ns) claim->holder_ran_ms = now_ms;
    claim->holders_seen += holder != claim->holder;
    claim->holder = holder;
    claim->holder_cpu_ns = cpu_ns;
    return claim->holders_seen <= MOST_HOLDERS && now_ms - claim->holder_ran_ms < STALLED_MS &&
           now_ms - claim->began_ms < MOST_WAIT_MS;
}

bool ej_claim_try(ej_claim *claim, const ej_folder *folder, ej_hash id) {
    if (!claim->is_open && !open_file(claim, folder, id)) return true;
    struct flock lock = range(claim, F_WRLCK);
    if (fcntl(claim->descriptor, F_OFD_SETLK, &lock) == 0 || errno != EAGAIN ||
        fcntl(claim->descriptor, F_OFD_GETLK, &lock) != 0)
        return true;
    if (lock.l_type == F_UNLCK) return false; /* It has just been released. */
    if (!is_worth_waiting_for(claim, (pid_t)lock.l_len)) return true;
    usleep(claim->pause_us);
    claim->pause_us = EJ_MIN(2 * claim->pause_us, LONGEST_PAUSE_US);
    return false;
}

void ej_claim_fini(ej_claim *claim) {
    if (!claim->is_open) return;
    /* Closing would not release it while a forked child has the descriptor. */
    struct flock lock = range(claim, F_UNLCK);
    fcntl(claim->descriptor, F_OFD_SETLK, &lock);
    close(claim->descriptor);
    *claim = (ej_claim){0};
}
