/* Reads and writes GL buffers through the array binding, which belongs to no vertex array. */
#include "fix/gl/objects.h"

#define GL_ARRAY_BUFFER 0x8892
#define GL_ARRAY_BUFFER_BINDING 0x8894
#define GL_COPY_READ_BUFFER 0x8F36
#define GL_BUFFER_SIZE 0x8764
#define GL_BUFFER_MAPPED 0x88BC
#define GL_BUFFER_ACCESS_FLAGS 0x911F
#define GL_BUFFER_IMMUTABLE_STORAGE 0x821F
#define GL_BUFFER_STORAGE_FLAGS 0x8220
#define GL_STREAM_COPY 0x88E2
#define MAP_PERSISTENT 0x40
#define DYNAMIC_STORAGE 0x100

static GLuint bind_array(const struct gl *gl, GLuint name)
{
    GLuint previous = (GLuint)gl_integer(gl, GL_ARRAY_BUFFER_BINDING);
    gl->BindBuffer(GL_ARRAY_BUFFER, name);
    return previous;
}

static int parameter(const struct gl *gl, GLenum name)
{
    int value = 0;
    gl->GetBufferParameteriv(GL_ARRAY_BUFFER, name, &value);
    return value;
}

CUresult buffer_describe(const struct gl *gl, GLuint name, struct shape *shape)
{
    if (!gl->IsBuffer(name))
        return CUDA_ERROR_INVALID_HANDLE;
    GLuint previous = bind_array(gl, name);
    int64_t size = parameter(gl, GL_BUFFER_SIZE);
    if (gl->context.version >= 32)
        gl->GetBufferParameteri64v(GL_ARRAY_BUFFER, GL_BUFFER_SIZE, &size);
    bool is_locked =
        parameter(gl, GL_BUFFER_MAPPED) &&
        (gl->context.version < 30 || !(parameter(gl, GL_BUFFER_ACCESS_FLAGS) & MAP_PERSISTENT));
    bind_array(gl, previous);
    *shape = (struct shape){.size = (uint64_t)size};
    return size <= 0 ? CUDA_ERROR_OUT_OF_MEMORY : is_locked ? CUDA_ERROR_MAP_FAILED : CUDA_SUCCESS;
}

static bool takes_only_copies(const struct gl *gl)
{
    return (gl->context.version >= 44 || gl_has_extension(gl, "GL_ARB_buffer_storage")) &&
           parameter(gl, GL_BUFFER_IMMUTABLE_STORAGE) &&
           !(parameter(gl, GL_BUFFER_STORAGE_FLAGS) & DYNAMIC_STORAGE);
}

static void write_by_copy(const struct gl *gl, intptr_t size, const void *bytes)
{
    GLuint previous = (GLuint)gl_integer(gl, GL_COPY_READ_BUFFER);
    GLuint source;
    gl->GenBuffers(1, &source);
    gl->BindBuffer(GL_COPY_READ_BUFFER, source);
    gl->BufferData(GL_COPY_READ_BUFFER, size, bytes, GL_STREAM_COPY);
    gl->CopyBufferSubData(GL_COPY_READ_BUFFER, GL_ARRAY_BUFFER, 0, 0, size);
    gl->BindBuffer(GL_COPY_READ_BUFFER, previous);
    gl->DeleteBuffers(1, &source);
}

void buffer_transfer(const struct gl *gl, GLuint name, uint64_t size, void *bytes,
                     enum direction direction)
{
    GLuint previous = bind_array(gl, name);
    if (direction == FROM_GL)
        gl->GetBufferSubData(GL_ARRAY_BUFFER, 0, (intptr_t)size, bytes);
    else if (takes_only_copies(gl))
        write_by_copy(gl, (intptr_t)size, bytes);
    else
        gl->BufferSubData(GL_ARRAY_BUFFER, 0, (intptr_t)size, bytes);
    bind_array(gl, previous);
}
