/* The kernels of in_ti.py in CUDA C, with the same algorithms and layouts, and a thread for each
 * element. A host function takes its workload's arguments and then the length of the first array.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define IN const float *__restrict__
#define OUT float *__restrict__

enum { BLOCK = 256 };

static void require(bool holds, const char *message) {
    if (holds) return;
    fprintf(stderr, "CUDA C: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }

static int blocks(int threads) { return (threads + BLOCK - 1) / BLOCK; }

static __device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

static __global__ void saxpy_kernel(float a, IN x, OUT y, int length) {
    int i = thread_index();
    if (i < length) y[i] += a * x[i];
}

static __global__ void total_kernel(IN x, OUT result, int length) {
    float sum = 0;
    for (int i = thread_index(); i < length; i += gridDim.x * blockDim.x) sum += x[i];
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 == 0) atomicAdd(result, sum);
}

static __global__ void stencil_kernel(IN u, OUT result, int side) {
    int column = thread_index() + 1, i = (blockIdx.y + 1) * side + column;
    if (column >= side - 1) return;
    result[i] = u[i] + 0.1f * (u[i - side] + u[i + side] + u[i - 1] + u[i + 1] - 4 * u[i]);
}

static __global__ void mandelbrot_kernel(int limit, int *steps, int side) {
    int column = thread_index(), row = blockIdx.y, count = 0;
    if (column >= side) return;
    float spacing = 3.0f / side, cx = column * spacing - 2, cy = row * spacing - 1.5f, x = 0, y = 0;
    for (; count < limit && x * x + y * y <= 4; count++) {
        float next_x = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next_x;
    }
    steps[row * side + column] = count;
}

static __global__ void nbody_kernel(const float3 *__restrict__ position, IN mass, float softening,
                                    float3 *__restrict__ acceleration, int count) {
    int i = thread_index();
    if (i >= count) return;
    float3 here = position[i], pull = {0, 0, 0};
    for (int j = 0; j < count; j++) {
        float3 there = position[j];
        float dx = there.x - here.x, dy = there.y - here.y, dz = there.z - here.z;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
        float weight = mass[j] * inverse * inverse * inverse;
        pull.x += dx * weight, pull.y += dy * weight, pull.z += dz * weight;
    }
    acceleration[i] = pull;
}

/* Calls visit(node, weight, way) for the 27 nodes near a position. `way` is in cells. */
template <typename Visit>
static __device__ __forceinline__ void for_nodes_near(IN position, int cells, Visit visit) {
    int base[3];
    float f[3], w[3][3];
    for (int axis = 0; axis < 3; axis++) {
        float place = position[axis] * cells;
        base[axis] = (int)(place - 0.5f);
        float g = f[axis] = place - base[axis];
        w[axis][0] = 0.5f * (1.5f - g) * (1.5f - g);
        w[axis][1] = 0.75f - (g - 1) * (g - 1);
        w[axis][2] = 0.5f * (g - 0.5f) * (g - 0.5f);
    }
#pragma unroll
    for (int k = 0; k < 27; k++) {
        int a = k / 9, b = k / 3 % 3, c = k % 3;
        const float way[3] = {a - f[0], b - f[1], c - f[2]};
        int node = ((base[0] + a) * cells + base[1] + b) * cells + base[2] + c;
        visit(node, w[0][a] * w[1][b] * w[2][c], way);
    }
}

static __global__ void scatter_kernel(float dt, int cells, IN x, IN v, IN c, IN j, OUT grid_v,
                                      OUT grid_m, int count) {
    int p = thread_index();
    if (p >= count) return;
    float stress = -dt * 4 * 400 * (j[p] - 1) * cells * cells, dx = 1.0f / cells;
    float affine[3][3], velocity[3];
    for (int a = 0; a < 3; a++) {
        velocity[a] = v[3 * p + a];
        for (int b = 0; b < 3; b++)
            affine[a][b] = (c[9 * p + 3 * a + b] + (a == b ? stress : 0)) * dx;
    }
    for_nodes_near(x + 3 * p, cells, [&](int node, float weight, const float *way) {
        for (int a = 0; a < 3; a++) {
            float change = affine[a][0] * way[0] + affine[a][1] * way[1] + affine[a][2] * way[2];
            atomicAdd(&grid_v[3 * node + a], weight * (velocity[a] + change));
        }
        atomicAdd(&grid_m[node], weight);
    });
}

static __global__ void update_kernel(float dt, int cells, OUT grid_v, IN grid_m) {
    int node = thread_index();
    if (node >= cells * cells * cells) return;
    const int cell[3] = {node / cells / cells, node / cells % cells, node % cells};
    float mass = grid_m[node];
    for (int a = 0; a < 3; a++) {
        float speed = grid_v[3 * node + a];
        if (mass > 0) speed /= mass;
        if (a == 1) speed -= dt * 9.8f;
        bool stops = (cell[a] < 3 && speed < 0) || (cell[a] > cells - 3 && speed > 0);
        grid_v[3 * node + a] = stops ? 0 : speed;
    }
}

static __global__ void gather_kernel(float dt, int cells, IN x, IN j, IN grid_v, OUT new_x,
                                     OUT new_v, OUT new_c, OUT new_j, int count) {
    int p = thread_index();
    if (p >= count) return;
    float velocity[3] = {}, gradient[3][3] = {}, scale = 4.0f * cells;
    for_nodes_near(x + 3 * p, cells, [&](int node, float weight, const float *way) {
        for (int a = 0; a < 3; a++) {
            float share = weight * grid_v[3 * node + a];
            velocity[a] += share;
            for (int b = 0; b < 3; b++) gradient[a][b] += share * way[b];
        }
    });
    for (int a = 0; a < 3; a++) {
        new_x[3 * p + a] = x[3 * p + a] + dt * velocity[a];
        new_v[3 * p + a] = velocity[a];
        for (int b = 0; b < 3; b++) new_c[9 * p + 3 * a + b] = scale * gradient[a][b];
    }
    new_j[p] = j[p] * (1 + dt * scale * (gradient[0][0] + gradient[1][1] + gradient[2][2]));
}

extern "C" {

void *upload(const void *values, size_t size_bytes) {
    void *array;
    check(cudaMalloc(&array, size_bytes));
    check(cudaMemcpy(array, values, size_bytes, cudaMemcpyHostToDevice));
    return array;
}

void download(const void *array, void *values, size_t size_bytes) {
    check(cudaMemcpy(values, array, size_bytes, cudaMemcpyDeviceToHost));
}

void release(void *array) { check(cudaFree(array)); }

void synchronize() {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}

void copy(const float *x, float *y, int length) {
    check(cudaMemcpyAsync(y, x, sizeof(float) * length, cudaMemcpyDeviceToDevice));
}

void saxpy(float a, const float *x, float *y, int length) {
    saxpy_kernel<<<blocks(length), BLOCK>>>(a, x, y, length);
}

void total(const float *x, float *result, int length) {
    check(cudaMemsetAsync(result, 0, sizeof(float)));
    total_kernel<<<min(blocks(length), 4096), BLOCK>>>(x, result, length);
}

void stencil2d(const float *u, float *result, int side) {
    stencil_kernel<<<dim3(blocks(side - 2), side - 2), BLOCK>>>(u, result, side);
}

void mandelbrot(int limit, int *steps, int side) {
    mandelbrot_kernel<<<dim3(blocks(side), side), BLOCK>>>(limit, steps, side);
}

void nbody(const float3 *position, const float *mass, float softening, float3 *acceleration,
           int count) {
    nbody_kernel<<<blocks(count), BLOCK>>>(position, mass, softening, acceleration, count);
}

void mpm3d(float dt, int cells, const float *x, const float *v, const float *c, const float *j,
           float *grid_v, float *grid_m, float *new_x, float *new_v, float *new_c, float *new_j,
           int count) {
    int nodes = cells * cells * cells;
    check(cudaMemsetAsync(grid_v, 0, sizeof(float3) * nodes));
    check(cudaMemsetAsync(grid_m, 0, sizeof(float) * nodes));
    scatter_kernel<<<blocks(count), BLOCK>>>(dt, cells, x, v, c, j, grid_v, grid_m, count);
    update_kernel<<<blocks(nodes), BLOCK>>>(dt, cells, grid_v, grid_m);
    gather_kernel<<<blocks(count), BLOCK>>>(dt, cells, x, j, grid_v, new_x, new_v, new_c, new_j,
                                            count);
}

/* The driver's own launch, with nothing around it. */
void launch(float a, const float *x, float *y, int length, int launches) {
    static auto launch_kernel =
        (decltype(&cuLaunchKernel))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
    static cudaFunction_t function;
    require(launch_kernel, "the driver has no cuLaunchKernel");
    if (!function) check(cudaGetFuncBySymbol(&function, (const void *)saxpy_kernel));
    void *parameters[] = {&a, &x, &y, &length};
    for (int i = 0; i < launches; i++) {
        CUresult result =
            launch_kernel(function, blocks(length), 1, 1, BLOCK, 1, 1, 0, NULL, parameters, NULL);
        require(result == CUDA_SUCCESS, "cuLaunchKernel failed");
    }
}
}
