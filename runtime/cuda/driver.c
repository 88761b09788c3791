#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>

enum {
    OLDEST_VERSION = 12000, /* of CUDA, as 1000 * major + 10 * minor: the first with PTX 8.0 */
    MOST_DEVICES = 256,
    ERROR_NOT_INITIALIZED = 3,
    ERROR_NO_DEVICE = 100
};

ej_driver_table ej_driver;
bool ej_driver_is_inherited;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_started;
static void *contexts[MOST_DEVICES];

static void note_fork(void) { ej_driver_is_inherited = true; }

ej_status ej_driver_refuse_inherited(ej_diag *diag) {
    return ej_fail(diag, EJ_ERROR_SYSTEM,
                   "CUDA cannot be used after fork, in the child of a process that had started it; "
                   "start the child with spawn, or start CUDA after the fork");
}

ej_status ej_driver_fail(const char *function, int result, ej_diag *diag) {
    const char *name, *meaning;
    if (ej_driver.cuGetErrorName(result, &name) || ej_driver.cuGetErrorString(result, &meaning))
        return ej_fail(diag, EJ_ERROR_SYSTEM, "CUDA's %s failed with error %d", function, result);
    return ej_fail(diag, result == EJ_CU_ERROR_OUT_OF_MEMORY ? EJ_ERROR_MEMORY : EJ_ERROR_SYSTEM,
                   "CUDA's %s failed: %s (%s)", function, meaning, name);
}

static ej_status start(ej_diag *diag) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) return ej_fail(diag, EJ_ERROR_SYSTEM, "there is no NVIDIA driver: %s", dlerror());
    const char *missing = NULL;
#define LOOK_UP(name, parameters) \
    if (!(ej_driver.name = (__typeof__(ej_driver.name))dlsym(library, #name))) missing = #name;
    EJ_DRIVER_FUNCTIONS(LOOK_UP)

    int version = 0;
    if (ej_driver.cuDriverGetVersion && ej_driver.cuDriverGetVersion(&version) == 0 &&
        version < OLDEST_VERSION)
        return ej_fail(diag, EJ_ERROR_SYSTEM,
                       "the NVIDIA driver is too old: it has CUDA %d.%d, and emberjit needs %d.0",
                       version / 1000, version % 1000 / 10, OLDEST_VERSION / 1000);
    if (missing) return ej_fail(diag, EJ_ERROR_SYSTEM, "the NVIDIA driver lacks %s", missing);
    int result = ej_driver.cuInit(0);
    if (result == ERROR_NOT_INITIALIZED)
        return ej_driver_refuse_inherited(diag); /* by another library */
    if (result == ERROR_NO_DEVICE)
        return ej_fail(diag, EJ_ERROR_SYSTEM,
                       "there is no CUDA device: the driver finds none, or CUDA_VISIBLE_DEVICES "
                       "hides them all");
    EJ_TRY(ej_driver_check("cuInit", result, diag));
    pthread_atfork(NULL, NULL, note_fork);
    is_started = true;
    return EJ_OK;
}

static ej_status open_device(int64_t number, int *device, void **context, ej_diag *diag) {
    if (!is_started) EJ_TRY(start(diag));
    int count;
    EJ_TRY(EJ_CU(cuDeviceGetCount, &count));
    if (number >= count || number >= MOST_DEVICES)
        return ej_fail(diag, EJ_ERROR_SYSTEM,
                       "there is no CUDA device %" PRId64 ": the driver shows %d", number, count);
    EJ_TRY(EJ_CU(cuDeviceGet, device, (int)number));
    if (!contexts[number]) EJ_TRY(EJ_CU(cuDevicePrimaryCtxRetain, &contexts[number], *device));
    *context = contexts[number];
    return EJ_OK;
}

ej_status ej_driver_open(int64_t number, int *device, void **context, ej_diag *diag) {
    if (ej_driver_is_inherited) return ej_driver_refuse_inherited(diag);
    pthread_mutex_lock(&lock);
    ej_status status = open_device(number, device, context, diag);
    pthread_mutex_unlock(&lock);
    return status;
}
