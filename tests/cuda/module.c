/* Linking, modules and launches. The double's cubin is a header followed by the PTX. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "tests/cuda/ptx.h"

static const char cubin_magic[8] = "\177ELFfake";

typedef struct {
    char magic[8];
    uint32_t compute_capability, text_bytes;
    ej_hash hash;
} cubin_header;

typedef struct {
    char *text;
    size_t size;
} error_log;

typedef struct {
    error_log log;
    ej_bytes cubin;
} linker;

typedef struct {
    ptx_module code;
    context *owner;
    int queued_launches;
} module;

typedef struct {
    module *home;
    const ptx_function *code;
    int max_dynamic_shared_bytes;
} kernel;

typedef struct {
    module *home;
    ptx_launch launch;
    uint8_t parameters[];
} queued_launch;

static error_log read_options(unsigned count, const int *options, void **values) {
    error_log log = {0};
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log.text = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) log.size = (uintptr_t)values[i];
    }
    return log;
}

/* The newest PTX version that the driver takes, times ten. */
static int newest_ptx(void) {
    int major = variables.driver_version / 1000, minor = variables.driver_version % 1000 / 10;
    return major == 10 ? 63 + minor : (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

/* Keeps the text under its hash, for assemble.py. */
static void save_ptx(const char *text) {
    const char *folder = getenv("CUDA_DOUBLE_PTX_DIR");
    if (!folder) return;
    ej_bytes path = {0};
    ej_bytes_format(&path, "%s/%016lx.ptx", folder,
                    ej_hash_span((ej_span){text, strlen(text)}).low);
    if (access(path.data, F_OK) != 0) {
        FILE *file = fopen(path.data, "w");
        if (file) fputs(text, file);
        if (!file || fclose(file) != 0) violation(0, "cannot write %s", path.data);
    }
    ej_bytes_fini(&path);
}

static CUresult compile(const char *text, ptx_module *code, error_log log) {
    variables.ptx_compilations++;
    save_ptx(text);
    CUresult error = CUDA_ERROR_INVALID_PTX;
    const char *problem = ptx_parse(text, code);
    if (problem) {
        violation(error, "%s", problem);
    } else if (code->version > newest_ptx()) {
        problem = "the PTX version is newer than this driver";
        error = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    } else if (code->target > variables.compute_capability) {
        problem = "the PTX's target is newer than this device";
    } else {
        return CUDA_SUCCESS;
    }
    if (log.text) snprintf(log.text, log.size, "%s", problem);
    return error;
}

CUresult cuLinkCreate_v2(unsigned count, int *options, void **values, CUlinkState *handle) {
    ENTER(NEEDS_CONTEXT);
    linker *made = ej_heap_alloc(sizeof *made);
    made->log = read_options(count, options, values);
    *handle = handle_create(LINK, current_context(), made);
    return CUDA_SUCCESS;
}

CUresult cuLinkAddData_v2(CUlinkState handle, int type, void *data, size_t bytes, const char *name,
                          unsigned count, int *options, void **values) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(linker, state, LINK, handle);
    (void)name, (void)count, (void)options, (void)values;
    const char *text = data;
    REQUIRE(type == CU_JIT_INPUT_PTX && !state->cubin.size); /* the double links one input */
    REQUIRE(bytes > 0 && (!text[bytes - 1] || !text[bytes]));
    ptx_module code = {0};
    CUresult error = compile(text, &code, state->log);
    ej_arena_fini(&code.arena);
    TRY(error);
    cubin_header header = {"", variables.compute_capability, strlen(text) + 1};
    memcpy(header.magic, cubin_magic, sizeof cubin_magic);
    header.hash = ej_hash_span((ej_span){text, header.text_bytes});
    ej_bytes_append(&state->cubin, &header, sizeof header);
    ej_bytes_append(&state->cubin, text, header.text_bytes);
    return CUDA_SUCCESS;
}

CUresult cuLinkComplete(CUlinkState handle, void **image, size_t *bytes) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(linker, state, LINK, handle);
    REQUIRE(state->cubin.size > 0);
    *image = state->cubin.data;
    if (bytes) *bytes = state->cubin.size;
    return CUDA_SUCCESS;
}

CUresult cuLinkDestroy(CUlinkState handle) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(linker, state, LINK, handle);
    handle_destroy(handle);
    if (state->cubin.size) explicit_bzero(state->cubin.data, state->cubin.size);
    ej_bytes_fini(&state->cubin);
    free(state);
    return CUDA_SUCCESS;
}

static CUresult read_image(const char *image, ptx_module *code, error_log log) {
    if (strncmp(image, cubin_magic, 4) != 0) return compile(image, code, log);
    cubin_header header;
    memcpy(&header, image, sizeof header);
    const char *text = image + sizeof header;
    if (memcmp(header.magic, cubin_magic, sizeof cubin_magic) != 0) return CUDA_ERROR_INVALID_IMAGE;
    if (!ej_hash_equal(header.hash, ej_hash_span((ej_span){text, header.text_bytes})))
        return violation(CUDA_ERROR_INVALID_IMAGE, "the cubin is damaged");
    if (variables.refuse_cubins || header.compute_capability > variables.compute_capability ||
        header.compute_capability / 10 != variables.compute_capability / 10)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    return ptx_parse(text, code) ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}

static void destroy_module(module *destroyed) {
    ej_arena_fini(&destroyed->code.arena);
    free(destroyed);
}

static CUresult load(CUmodule *handle, const void *image, error_log log) {
    REQUIRE(image);
    module *made = ej_heap_alloc(sizeof *made);
    CUresult error = read_image(image, &made->code, log);
    if (error) {
        destroy_module(made);
        return error;
    }
    made->owner = current_context();
    EJ_EACH(global, made->code.globals) {
        memcpy(memory_add(GLOBAL, global->address, global->size)->bytes, global->bytes,
               global->size);
    }
    EJ_EACH(each, made->code.functions) {
        if (!(*each)->is_entry) continue;
        kernel *entry = EJ_NEW(&made->code.arena, kernel, 1);
        *entry = (kernel){made, *each, BLOCK_SHARED_BYTES - (*each)->shared_bytes};
        (*each)->handle = handle_create(FUNCTION, made->owner, entry);
    }
    *handle = handle_create(MODULE, made->owner, made);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    ENTER(NEEDS_CONTEXT);
    return load(handle, image, (error_log){0});
}

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned count, int *options,
                            void **values) {
    ENTER(NEEDS_CONTEXT);
    return load(handle, image, read_options(count, options, values));
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(module, searched, MODULE, handle);
    EJ_EACH(each, searched->code.functions) {
        if (!(*each)->is_entry || strcmp((*each)->name, name) != 0) continue;
        *function = (*each)->handle;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule handle) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(module, unloaded, MODULE, handle);
    REQUIRE(unloaded->owner == current_context());
    if (unloaded->queued_launches) {
        violation(0, "nothing has waited for the module's launches");
        context_finish(unloaded->owner);
    }
    EJ_EACH(global, unloaded->code.globals) memory_remove(global->address);
    EJ_EACH(each, unloaded->code.functions) {
        if ((*each)->is_entry) handle_destroy((*each)->handle);
    }
    handle_destroy(handle);
    destroy_module(unloaded);
    return CUDA_SUCCESS;
}

static int max_threads(const kernel *entry) {
    return entry->code->max_threads ? entry->code->max_threads : MAX_BLOCK_THREADS;
}

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction handle) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(kernel, entry, FUNCTION, handle);
    switch (attribute) {
    case 0: /* MAX_THREADS_PER_BLOCK */ *value = max_threads(entry); break;
    case 1: /* SHARED_SIZE_BYTES */ *value = entry->code->shared_bytes; break;
    case 3: /* LOCAL_SIZE_BYTES */ *value = entry->code->local_bytes; break;
    case 4: /* NUM_REGS */ *value = 32; break;
    case 8: /* MAX_DYNAMIC_SHARED_SIZE_BYTES */ *value = entry->max_dynamic_shared_bytes; break;
    default: return violation(CUDA_ERROR_INVALID_VALUE, "attribute %d is not served", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction handle, int attribute, int value) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(kernel, entry, FUNCTION, handle);
    REQUIRE(attribute == 8); /* MAX_DYNAMIC_SHARED_SIZE_BYTES */
    if (value < 0 || value + entry->code->shared_bytes > variables.shared_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    entry->max_dynamic_shared_bytes = value;
    return CUDA_SUCCESS;
}

static int blocks_per_sm(const kernel *entry, int threads, size_t dynamic_bytes) {
    if (threads > max_threads(entry) || dynamic_bytes > (size_t)entry->max_dynamic_shared_bytes)
        return 0;
    size_t by_memory =
        variables.shared_bytes / EJ_MAX(entry->code->shared_bytes + dynamic_bytes, 1);
    return EJ_MIN(EJ_MIN(SM_THREADS / ej_align_up(threads, 32), by_memory), SM_BLOCKS);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction handle, int block,
                                                     size_t shared_bytes) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(kernel, entry, FUNCTION, handle);
    REQUIRE(block > 0);
    *blocks = blocks_per_sm(entry, block, shared_bytes);
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction handle,
                                          size_t (*shared_bytes_of)(int), size_t shared_bytes,
                                          int block_limit) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(kernel, entry, FUNCTION, handle);
    REQUIRE(block_limit >= 0 && !shared_bytes_of);
    *block = block_limit ? EJ_MIN(block_limit, max_threads(entry)) : max_threads(entry);
    *grid = variables.sm_count * blocks_per_sm(entry, *block, shared_bytes);
    return CUDA_SUCCESS;
}

static CUresult run_launch(context *owner, void *data) {
    queued_launch *queued = data;
    static uint64_t launches;
    queued->launch.serial = ++launches;
    queued->launch.parameters = queued->parameters;
    queued->home->queued_launches--;
    return owner->fault ? owner->fault : ptx_run(&queued->launch);
}

static CUresult find_buffer(const ptx_function *code, void **extra, const void **buffer) {
    const size_t *size = NULL;
    for (; *extra; extra += 2) {
        REQUIRE(*extra == CU_LAUNCH_PARAM_BUFFER_POINTER || *extra == CU_LAUNCH_PARAM_BUFFER_SIZE);
        if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            *buffer = extra[1];
    }
    REQUIRE(size && *buffer);
    if (*size == code->parameter_bytes) return CUDA_SUCCESS;
    return violation(CUDA_ERROR_INVALID_VALUE, "%s takes %u bytes of parameters, not %zu",
                     code->name, code->parameter_bytes, *size);
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream on, void **parameters, void **extra) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(kernel, entry, FUNCTION, handle);
    const ptx_function *code = entry->code;
    stream *ordered;
    TRY(stream_find(on, &ordered));
    if (entry->home->owner != current_context())
        return violation(CUDA_ERROR_INVALID_HANDLE, "%s is another context's", code->name);
    REQUIRE(grid_x - 1 < INT32_MAX && grid_y - 1 < 65535 && grid_z - 1 < 65535);
    REQUIRE(block_x - 1 < 1024 && block_y - 1 < 1024 && block_z - 1 < 64);
    ptx_launch launch = {&entry->home->code,          code,
                         entry->home->owner,          {grid_x, grid_y, grid_z},
                         {block_x, block_y, block_z}, shared_bytes};
    int threads = block_x * block_y * block_z;
    if (threads > max_threads(entry) ||
        (code->exact_block[0] && memcmp(code->exact_block, launch.block, sizeof launch.block) != 0))
        return violation(CUDA_ERROR_INVALID_VALUE, "%s is built for blocks of %d, not %d",
                         code->name, max_threads(entry), threads);
    REQUIRE(shared_bytes <= (unsigned)entry->max_dynamic_shared_bytes);
    REQUIRE(!(parameters && extra) && (parameters || extra || !code->parameter_bytes));
    const void *buffer = NULL;
    if (extra) TRY(find_buffer(code, extra, &buffer));

    queued_launch *queued = ej_heap_alloc(sizeof *queued + code->parameter_bytes);
    if (buffer) memcpy(queued->parameters, buffer, code->parameter_bytes);
    for (uint32_t i = 0; parameters && i < code->parameters.count; i++) {
        ptx_extent place = code->parameters.items[i];
        memcpy(queued->parameters + place.offset, parameters[i], place.size);
    }
    launch.resident_blocks = variables.sm_count * blocks_per_sm(entry, threads, shared_bytes);
    queued->home = entry->home;
    queued->launch = launch;
    variables.last_grid = (int64_t)grid_x * grid_y * grid_z;
    variables.last_block = threads;
    stream_push_repeatable(ordered,
                           (repeatable){run_launch, queued, sizeof *queued + code->parameter_bytes,
                                        &entry->home->queued_launches});
    return CUDA_SUCCESS;
}
