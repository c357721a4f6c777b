/* Finds out what a texture or renderbuffer is, and whether it can be carried. */
#include "fix/gl/objects.h"

#include <stdio.h>

#define GL_INVALID_ENUM 0x0500
#define GL_INVALID_VALUE 0x0501
#define GL_TEXTURE_WIDTH 0x1000
#define GL_TEXTURE_HEIGHT 0x1001
#define GL_TEXTURE_INTERNAL_FORMAT 0x1003
#define GL_TEXTURE_BORDER 0x1005
#define GL_TEXTURE_RED_SIZE 0x805C
#define GL_TEXTURE_BASE_LEVEL 0x813C
#define GL_TEXTURE_MAX_LEVEL 0x813D
#define GL_RENDERBUFFER_WIDTH 0x8D42
#define GL_RENDERBUFFER_HEIGHT 0x8D43
#define GL_RENDERBUFFER_INTERNAL_FORMAT 0x8D44
#define GL_RENDERBUFFER_RED_SIZE 0x8D50
#define GL_RENDERBUFFER_SAMPLES 0x8CAB

/* The targets that the driver takes and the bridge does not. */
static const struct {
    GLenum target;
    char name[24];
} other_targets[] = {
    {0x806F, "GL_TEXTURE_3D"}, {0x8513, "GL_TEXTURE_CUBE_MAP"}, {0x8C1A, "GL_TEXTURE_2D_ARRAY"}};

#define OBJECT(objection, ...)                                                                     \
    (snprintf((objection)->text, sizeof(objection)->text, __VA_ARGS__), CUDA_ERROR_NOT_SUPPORTED)

/* Only a bind can tell: Mesa refuses to be asked for GL_TEXTURE_TARGET. A wrong bind, which is the
 * program's misuse, raises GL_INVALID_OPERATION unless an error was pending. So that one is taken
 * away, and an error that cannot be ours is raised again. */
static bool has_target(const struct gl *gl, struct gl_object texture)
{
    struct gl_object previous = {image_bind(gl, texture), texture.target};
    if (image_bind(gl, previous) == texture.name)
        return true;
    GLenum error = gl->GetError();
    if (error == GL_INVALID_ENUM)
        gl->Disable(0);
    else if (error == GL_INVALID_VALUE)
        gl->GenTextures(-1, NULL);
    return false;
}

static int level_value(const struct gl *gl, GLenum target, uint64_t level, GLenum name)
{
    int value = 0;
    gl->GetTexLevelParameteriv(target, (int)level, name, &value);
    return value;
}

/* STORED_BITS is 0 for a format without red. */
static CUresult choose_format(int internal, int stored_bits, struct shape *shape,
                              struct objection *objection)
{
    if (shape->width == 0 || shape->height == 0)
        return CUDA_ERROR_INVALID_VALUE;
    shape->format = pixel_format_find(internal);
    if (!shape->format)
        return OBJECT(objection, "the internal format 0x%04X", (unsigned)internal);
    if (stored_bits != 0 && (unsigned)stored_bits < 8 * shape->format->channel_size)
        return OBJECT(objection, "the internal format 0x%04X, which GL stores in %d bits",
                      (unsigned)internal, stored_bits);
    return CUDA_SUCCESS;
}

static uint64_t count_levels(const struct gl *gl, GLenum target, const struct shape *shape)
{
    int last = 0;
    if (target == GL_TEXTURE_2D)
        gl->GetTexParameteriv(target, GL_TEXTURE_MAX_LEVEL, &last);
    uint64_t count = 1;
    for (; count <= (uint64_t)last && greatest(shape->width, shape->height) >> count > 0; count++) {
        struct level level = shape_level(shape, count);
        if ((uint64_t)level_value(gl, target, count, GL_TEXTURE_WIDTH) != level.width ||
            (uint64_t)level_value(gl, target, count, GL_TEXTURE_HEIGHT) != level.height ||
            level_value(gl, target, count, GL_TEXTURE_INTERNAL_FORMAT) != shape->format->internal)
            break;
    }
    return count;
}

static CUresult describe_texture(const struct gl *gl, GLenum target, struct shape *shape,
                                 struct objection *objection)
{
    int base_level = 0;
    gl->GetTexParameteriv(target, GL_TEXTURE_BASE_LEVEL, &base_level);
    if (base_level != 0)
        return OBJECT(objection, "a texture whose base level is %d", base_level);
    if (gl_has_fixed_pipeline(gl) && level_value(gl, target, 0, GL_TEXTURE_BORDER) != 0)
        return OBJECT(objection, "a texture with a border");
    shape->width = (uint64_t)level_value(gl, target, 0, GL_TEXTURE_WIDTH);
    shape->height = (uint64_t)level_value(gl, target, 0, GL_TEXTURE_HEIGHT);
    CUresult result =
        choose_format(level_value(gl, target, 0, GL_TEXTURE_INTERNAL_FORMAT),
                      level_value(gl, target, 0, GL_TEXTURE_RED_SIZE), shape, objection);
    if (result == CUDA_SUCCESS)
        shape->levels = count_levels(gl, target, shape);
    return result;
}

static int renderbuffer_value(const struct gl *gl, GLenum name)
{
    int value = 0;
    gl->GetRenderbufferParameteriv(GL_RENDERBUFFER, name, &value);
    return value;
}

static CUresult describe_renderbuffer(const struct gl *gl, struct shape *shape,
                                      struct objection *objection)
{
    if (renderbuffer_value(gl, GL_RENDERBUFFER_SAMPLES) > 0)
        return OBJECT(objection, "a multisampled GL_RENDERBUFFER");
    shape->width = (uint64_t)renderbuffer_value(gl, GL_RENDERBUFFER_WIDTH);
    shape->height = (uint64_t)renderbuffer_value(gl, GL_RENDERBUFFER_HEIGHT);
    return choose_format(renderbuffer_value(gl, GL_RENDERBUFFER_INTERNAL_FORMAT),
                         renderbuffer_value(gl, GL_RENDERBUFFER_RED_SIZE), shape, objection);
}

static CUresult check_target(const struct gl *gl, struct gl_object *image,
                             struct objection *objection)
{
    int version = gl->context.version;
    for (size_t i = 0; i < COUNT_OF(other_targets); i++)
        if (image->target == other_targets[i].target)
            return OBJECT(objection, "the target %s", other_targets[i].name);
    switch (image->target) {
    case GL_RENDERBUFFER:
        if (version < 30 || (version < 43 && !gl_has_extension(gl, "GL_ARB_copy_image")))
            return OBJECT(objection, "a GL_RENDERBUFFER without GL_ARB_copy_image");
        return gl->IsRenderbuffer(image->name) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    case GL_TEXTURE_RECTANGLE:
    case GL_TEXTURE_2D:
        if (!gl->IsTexture(image->name))
            return CUDA_ERROR_INVALID_HANDLE;
        if (has_target(gl, *image))
            return CUDA_SUCCESS;
        image->target = image->target == GL_TEXTURE_2D ? GL_TEXTURE_RECTANGLE : GL_TEXTURE_2D;
        return has_target(gl, *image)
                   ? CUDA_SUCCESS
                   : OBJECT(objection, "a texture that is neither 2D nor a rectangle");
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult image_describe(const struct gl *gl, struct gl_object *image, struct shape *shape,
                        struct objection *objection)
{
    *shape = (struct shape){.levels = 1};
    CUresult result = check_target(gl, image, objection);
    if (result != CUDA_SUCCESS)
        return result;
    struct gl_object previous = {image_bind(gl, *image), image->target};
    result = image->target == GL_RENDERBUFFER
                 ? describe_renderbuffer(gl, shape, objection)
                 : describe_texture(gl, image->target, shape, objection);
    image_bind(gl, previous);
    for (uint64_t i = 0; result == CUDA_SUCCESS && i < shape->levels; i++)
        shape->size += shape_level(shape, i).row_size * shape_level(shape, i).height;
    return result;
}
