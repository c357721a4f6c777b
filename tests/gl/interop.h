/* What the interop suites share. */
#pragma once

#include "gl/window.h"
#include "support/gpu.h"
#include "support/testing.h"

#include <string.h>

#define WORDS 1024

static inline bool is_native(void)
{
    return strstr((const char *)glGetString(GL_VENDOR), "NVIDIA") != NULL;
}

static inline CUgraphicsResource register_buffer(GLuint buffer, unsigned flags)
{
    CUgraphicsResource resource;
    assert_ok(cuGraphicsGLRegisterBuffer(&resource, buffer, flags));
    return resource;
}

static inline CUdeviceptr mapped_pointer(CUgraphicsResource resource, size_t expected_size)
{
    CUdeviceptr address;
    size_t size;
    assert_ok(cuGraphicsResourceGetMappedPointer_v2(&address, &size, resource));
    assert_int_equal(size, expected_size);
    return address;
}

static inline CUdeviceptr map_buffer(CUgraphicsResource resource, CUstream stream)
{
    assert_ok(cuGraphicsMapResources(1, &resource, stream));
    return mapped_pointer(resource, 4 * WORDS);
}

static inline void unmap(CUgraphicsResource resource, CUstream stream)
{
    assert_ok(cuGraphicsUnmapResources(1, &resource, stream));
}

static inline GLuint plain_texture(GLenum internal, GLsizei side)
{
    GLuint texture;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    glTexImage2D(GL_TEXTURE_2D, 0, (GLint)internal, side, side, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    return texture;
}

/* For a list of misuses: reports each wrong code, and fails the test at its end. */
static int wrong_codes;
#define expect_code(call, expected) note_code(#call, call, expected)

static inline void note_code(const char *call, CUresult result, int expected)
{
    if ((int)result != expected)
        print_error("# %s gave %d, not %d\n", call, (int)result, expected);
    wrong_codes += (int)result != expected;
}

static inline int check_codes_and_gl_error(__attribute__((unused)) void **state)
{
    int count = wrong_codes;
    wrong_codes = 0;
    GLenum error = glGetError();
    if (error != GL_NO_ERROR)
        print_error("# GL error 0x%x\n", error);
    return count > 0 || error != GL_NO_ERROR;
}

#define GL_TEST(name) cmocka_unit_test_teardown(name, check_codes_and_gl_error)
