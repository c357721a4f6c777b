// Samples each texel of each level of a whole cube map, or with "surface" changes its first level
// through a surface. It writes what CUDA has sampled, or what GL then has, to stdout.
#include "gl/window.h"
#include "gpu/programs/must.h"

#include <cstdio>
#include <cuda_gl_interop.h>
#include <vector>

constexpr int side = 16;
constexpr int levels = 5;
constexpr int faces = 6;

// A block for each face, and a thread for each texel.
__global__ void sample(cudaTextureObject_t texture, int level, uchar4 *texels)
{
    float s = (2 * threadIdx.x + 1.0f) / blockDim.x - 1;
    float t = (2 * threadIdx.y + 1.0f) / blockDim.y - 1;
    const float3 directions[faces] = {{1, -t, -s}, {-1, -t, s}, {s, 1, t},
                                      {s, -1, -t}, {s, -t, 1},  {-s, -t, -1}};
    float3 to = directions[blockIdx.x];
    texels[(blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x] =
        texCubemapLod<uchar4>(texture, to.x, to.y, to.z, level);
}

__global__ void paint(cudaSurfaceObject_t surface)
{
    int x = threadIdx.x * sizeof(uchar4);
    uchar4 old = surfCubemapread<uchar4>(surface, x, threadIdx.y, blockIdx.x);
    surfCubemapwrite(make_uchar4(old.y, old.x, old.z + blockIdx.x, 255), surface, x, threadIdx.y,
                     blockIdx.x);
}

static GLuint make_cube()
{
    GLuint texture;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_CUBE_MAP, texture);
    glTexParameteri(GL_TEXTURE_CUBE_MAP, GL_TEXTURE_MIN_FILTER, GL_NEAREST_MIPMAP_NEAREST);
    for (int level = 0; level < levels; level++) {
        for (int face = 0; face < faces; face++) {
            int width = side >> level;
            std::vector<uchar4> texels(width * width);
            for (int i = 0; i < width * width; i++)
                texels[i] = make_uchar4(i % width, i / width, face + 1, level + 1);
            glTexImage2D(GL_TEXTURE_CUBE_MAP_POSITIVE_X + face, level, GL_RGBA8, width, width, 0,
                         GL_RGBA, GL_UNSIGNED_BYTE, texels.data());
        }
    }
    return texture;
}

static void sample_levels(cudaMipmappedArray_t array)
{
    cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
    resource.res.mipmap.mipmap = array;
    cudaTextureDesc description = {};
    description.normalizedCoords = 1;
    description.maxMipmapLevelClamp = levels - 1;
    cudaTextureObject_t texture;
    uchar4 *texels;
    MUST(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
    MUST(cudaMallocHost(&texels, faces * side * side * sizeof *texels));
    for (int level = 0; level < levels; level++) {
        int width = side >> level;
        sample<<<faces, dim3(width, width)>>>(texture, level, texels);
        MUST(cudaDeviceSynchronize());
        fwrite(texels, sizeof *texels, faces * width * width, stdout);
    }
}

static void paint_first_level(cudaMipmappedArray_t array)
{
    cudaResourceDesc description = {};
    cudaSurfaceObject_t surface;
    MUST(cudaGetMipmappedArrayLevel(&description.res.array.array, array, 0));
    MUST(cudaCreateSurfaceObject(&surface, &description));
    paint<<<faces, dim3(side, side)>>>(surface);
}

int main(int argc, char **)
{
    bool paints = argc > 1;
    cudaGraphicsResource_t resource;
    cudaMipmappedArray_t array;
    window_open(nullptr);
    fprintf(stderr, "%s\n", glGetString(GL_RENDERER));
    MUST(cudaGraphicsGLRegisterImage(&resource, make_cube(), GL_TEXTURE_CUBE_MAP,
                                     paints ? cudaGraphicsRegisterFlagsSurfaceLoadStore
                                            : cudaGraphicsRegisterFlagsNone));
    MUST(cudaGraphicsMapResources(1, &resource));
    MUST(cudaGraphicsResourceGetMappedMipmappedArray(&array, resource));
    (paints ? paint_first_level : sample_levels)(array);
    MUST(cudaGraphicsUnmapResources(1, &resource));
    for (int face = 0; paints && face < faces; face++) {
        uchar4 texels[side * side];
        glGetTexImage(GL_TEXTURE_CUBE_MAP_POSITIVE_X + face, 0, GL_RGBA, GL_UNSIGNED_BYTE, texels);
        fwrite(texels, sizeof texels, 1, stdout);
    }
    MUST(cudaDeviceSynchronize());
}
