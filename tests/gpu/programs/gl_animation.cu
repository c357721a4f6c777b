// A runtime-API program that animates a vertex buffer, or with "surface" writes a texture through a
// surface. Each frame builds on the last and on a change by GL. It writes what GL has to stdout.
#include "gl/window.h"
#include "gpu/programs/must.h"

#include <cstdio>
#include <cuda_gl_interop.h>
#include <vector>

constexpr int side = 256;
constexpr int frames = 20;

__global__ void ripple(float4 *vertices, float time)
{
    float4 &vertex = vertices[blockIdx.x * side + threadIdx.x];
    float x = threadIdx.x / float(side);
    float z = blockIdx.x / float(side);
    vertex = make_float4(x, vertex.y / 2 + sinf(4 * x + time) * cosf(4 * z + time), z, 1);
}

__global__ void paint(cudaSurfaceObject_t surface, int frame)
{
    int x = threadIdx.x * sizeof(uchar4);
    uchar4 old = surf2Dread<uchar4>(surface, x, blockIdx.x);
    surf2Dwrite(make_uchar4(old.x + threadIdx.x, old.y ^ blockIdx.x, old.x + frame, 255), surface,
                x, blockIdx.x);
}

// The last row is never written, and must keep GL's values.
static void animate_vertices(std::vector<char> &bytes)
{
    GLuint buffer = buffer_of_words(side * side * 4, 0x3f000000);
    cudaGraphicsResource_t resource;
    MUST(cudaGraphicsGLRegisterBuffer(&resource, buffer, cudaGraphicsRegisterFlagsNone));
    glBindBuffer(GL_ARRAY_BUFFER, buffer);
    for (int frame = 0; frame < frames; frame++) {
        float4 *vertices;
        size_t size;
        float4 nudge = make_float4(0, frame, 0, 1);
        glBufferSubData(GL_ARRAY_BUFFER, frame * sizeof nudge, sizeof nudge, &nudge);
        MUST(cudaGraphicsMapResources(1, &resource));
        MUST(cudaGraphicsResourceGetMappedPointer((void **)&vertices, &size, resource));
        ripple<<<side - 1, side>>>(vertices, frame / 10.0f);
        MUST(cudaGraphicsUnmapResources(1, &resource));
        bytes.resize(size);
        glGetBufferSubData(GL_ARRAY_BUFFER, 0, size, bytes.data());
        fwrite(bytes.data(), 1, size, stdout);
    }
    MUST(cudaGraphicsUnregisterResource(resource));
}

static void paint_texture(std::vector<char> &bytes)
{
    GLuint texture;
    cudaGraphicsResource_t resource;
    bytes.assign(side * side * 4, 7);
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, side, side, 0, GL_RGBA, GL_UNSIGNED_BYTE,
                 bytes.data());
    MUST(cudaGraphicsGLRegisterImage(&resource, texture, GL_TEXTURE_2D,
                                     cudaGraphicsRegisterFlagsSurfaceLoadStore));
    for (int frame = 0; frame < frames; frame++) {
        cudaResourceDesc description = {};
        cudaSurfaceObject_t surface;
        glTexSubImage2D(GL_TEXTURE_2D, 0, frame, frame, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, &frame);
        MUST(cudaGraphicsMapResources(1, &resource));
        MUST(cudaGraphicsSubResourceGetMappedArray(&description.res.array.array, resource, 0, 0));
        MUST(cudaCreateSurfaceObject(&surface, &description));
        paint<<<side - 1, side>>>(surface, frame);
        MUST(cudaGraphicsUnmapResources(1, &resource));
        glGetTexImage(GL_TEXTURE_2D, 0, GL_RGBA, GL_UNSIGNED_BYTE, bytes.data());
        MUST(cudaDestroySurfaceObject(surface));
        fwrite(bytes.data(), 1, bytes.size(), stdout);
    }
    MUST(cudaGraphicsUnregisterResource(resource));
}

int main(int argc, char **)
{
    std::vector<char> bytes;
    unsigned count;
    int device;
    window_open(nullptr);
    fprintf(stderr, "%s\n", glGetString(GL_RENDERER));
    MUST(cudaGLGetDevices(&count, &device, 1, cudaGLDeviceListAll));
    MUST(cudaSetDevice(device));
    (argc > 1 ? paint_texture : animate_vertices)(bytes);
    MUST(cudaGetLastError());
}
