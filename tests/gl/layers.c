/* Array, cube and 3D textures, and sRGB. This must pass on NVIDIA's GL without the shim, and on
 * Mesa with it: both are held to the same bytes, of which each level and slice has its own. */
#include "gl/interop.h"

#include <pthread.h>

#define MOST_BYTES (13 * 13 * 12 * 16)

struct format {
    GLenum internal;
    GLenum layout;
    GLenum type;
    CUarray_format array_format;
    unsigned channels;
    unsigned pixel_size;
};

#define BYTES(internal, layout, channels)                                                          \
    ((struct format){internal, layout, GL_UNSIGNED_BYTE, CU_AD_FORMAT_UNSIGNED_INT8, channels,     \
                     channels})
#define RGBA8 BYTES(GL_RGBA8, GL_RGBA, 4)
#define RGBA32F ((struct format){GL_RGBA32F, GL_RGBA, GL_FLOAT, CU_AD_FORMAT_FLOAT, 4, 16})
#define R16UI                                                                                      \
    ((struct format){GL_R16UI, GL_RED_INTEGER, GL_UNSIGNED_SHORT, CU_AD_FORMAT_UNSIGNED_INT16, 1,  \
                     2})

struct extent {
    int width;
    int height;
    int depth;
};

/* The sizes are odd, so that rows and slices are not aligned. Each has all of its levels. */
struct kind {
    GLenum target;
    struct extent extent;
    int levels;
    unsigned flags; /* of the whole's array */
};

#define LAYERED CUDA_ARRAY3D_LAYERED
#define CUBEMAP CUDA_ARRAY3D_CUBEMAP
static const struct kind flat = {GL_TEXTURE_2D, {13, 7, 1}, 4, 0};
static const struct kind volume = {GL_TEXTURE_3D, {5, 3, 19}, 5, 0};
static const struct kind layered = {GL_TEXTURE_2D_ARRAY, {13, 7, 19}, 4, LAYERED};
static const struct kind cube = {GL_TEXTURE_CUBE_MAP, {13, 13, 6}, 4, CUBEMAP};
static const struct kind cubes = {GL_TEXTURE_CUBE_MAP_ARRAY, {13, 13, 12}, 4, CUBEMAP | LAYERED};

struct texture {
    struct kind kind;
    struct format format;
    GLuint name;
    CUgraphicsResource resource;
};

static int halve(int size, int times)
{
    return size >> times ? size >> times : 1;
}

static struct extent extent_of(const struct texture *texture, int level)
{
    struct extent first = texture->kind.extent;
    return (struct extent){halve(first.width, level), halve(first.height, level),
                           halve(first.depth, texture->kind.target == GL_TEXTURE_3D ? level : 0)};
}

static size_t slice_size(const struct texture *texture, int level)
{
    struct extent extent = extent_of(texture, level);
    return (size_t)(extent.width * extent.height) * texture->format.pixel_size;
}

static size_t level_size(const struct texture *texture, int level)
{
    return slice_size(texture, level) * (size_t)extent_of(texture, level).depth;
}

/* Valid until the next call. No byte makes a float that is not finite. */
static unsigned char *pattern(uint64_t seed, int level)
{
    static unsigned char bytes[MOST_BYTES];
    seed = seed * 100 + (uint64_t)level;
    for (size_t i = 0; i < MOST_BYTES; i++)
        bytes[i] = (unsigned char)((1 + next_random(&seed) % 0x70) | (seed >> 20 & 0x80));
    return bytes;
}

/* Levels are given one by one: after glGenerateMipmap, NVIDIA's own interop hangs. */
static void give_images(const struct texture *texture, uint64_t seed)
{
    GLenum target = texture->kind.target;
    struct format format = texture->format;
    glBindTexture(target, texture->name);
    for (int level = 0; level < texture->kind.levels; level++) {
        struct extent extent = extent_of(texture, level);
        const unsigned char *bytes = pattern(seed, level);
        if (target != GL_TEXTURE_2D && target != GL_TEXTURE_CUBE_MAP) {
            glTexImage3D(target, level, (GLint)format.internal, extent.width, extent.height,
                         extent.depth, 0, format.layout, format.type, bytes);
            continue;
        }
        for (GLenum face = 0; face < (GLenum)extent.depth; face++)
            glTexImage2D(target == GL_TEXTURE_2D ? target : GL_TEXTURE_CUBE_MAP_POSITIVE_X + face,
                         level, (GLint)format.internal, extent.width, extent.height, 0,
                         format.layout, format.type, bytes + face * slice_size(texture, level));
    }
}

static struct texture make_texture(struct kind kind, struct format format)
{
    struct texture texture = {.kind = kind, .format = format};
    glGenTextures(1, &texture.name);
    give_images(&texture, 1);
    glTexParameteri(kind.target, GL_TEXTURE_MIN_FILTER,
                    kind.levels > 1 ? GL_NEAREST_MIPMAP_NEAREST : GL_NEAREST);
    glTexParameteri(kind.target, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
    return texture;
}

/* Valid until the next call. */
static const unsigned char *read_gl(const struct texture *texture, int level)
{
    static unsigned char seen[MOST_BYTES];
    GLenum target = texture->kind.target;
    bool is_cube = target == GL_TEXTURE_CUBE_MAP;
    glBindTexture(target, texture->name);
    for (GLenum face = 0; face < (is_cube ? 6 : 1); face++)
        glGetTexImage(is_cube ? GL_TEXTURE_CUBE_MAP_POSITIVE_X + face : target, level,
                      texture->format.layout, texture->format.type,
                      seen + face * slice_size(texture, level));
    return seen;
}

static void print_place(const struct texture *texture, int level, int slice)
{
    print_error("# target 0x%x, format 0x%x, level %d, from slice %d:\n", texture->kind.target,
                texture->format.internal, level, slice);
}

static void assert_bytes(const struct texture *texture, int level, int slice, const void *seen,
                         const void *expected, size_t size)
{
    if (memcmp(seen, expected, size) != 0)
        print_place(texture, level, slice);
    assert_memory_equal(seen, expected, size);
}

static void assert_gl_has(const struct texture *texture, uint64_t seed)
{
    for (int level = 0; level < texture->kind.levels; level++)
        assert_bytes(texture, level, 0, read_gl(texture, level), pattern(seed, level),
                     level_size(texture, level));
}

static void copy_slices(const struct texture *texture, CUarray array, struct extent extent,
                        void *bytes, bool is_upload)
{
    size_t row_size = (size_t)extent.width * texture->format.pixel_size;
    CUDA_MEMCPY3D copy = {.srcMemoryType = is_upload ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_ARRAY,
                          .dstMemoryType = is_upload ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_HOST,
                          .srcHost = bytes,
                          .dstHost = bytes,
                          .srcArray = array,
                          .dstArray = array,
                          .srcPitch = row_size,
                          .dstPitch = row_size,
                          .srcHeight = (size_t)extent.height,
                          .dstHeight = (size_t)extent.height,
                          .WidthInBytes = row_size,
                          .Height = (size_t)extent.height,
                          .Depth = (size_t)extent.depth};
    assert_ok(cuMemcpy3DAsync_v2(&copy, NULL));
    assert_ok(cuStreamSynchronize(NULL));
}

static CUarray get_array(const struct texture *texture, int index, int level)
{
    CUarray array;
    assert_ok(cuGraphicsSubResourceGetMappedArray(&array, texture->resource, (unsigned)index,
                                                  (unsigned)level));
    return array;
}

static CUarray get_whole(const struct texture *texture, int level)
{
    CUmipmappedArray levels;
    CUarray array;
    assert_ok(cuGraphicsResourceGetMappedMipmappedArray(&levels, texture->resource));
    assert_ok(cuMipmappedArrayGetLevel(&array, levels, (unsigned)level));
    return array;
}

/* ARRAY has EXTENT, and from its slice FIRST on LEVEL's pattern BEFORE. It gets AFTER, unless that
 * is 0. A 2D array may give its depth as 0 or 1. */
static void exchange(const struct texture *texture, CUarray array, struct extent extent, int level,
                     int first, uint64_t before, uint64_t after)
{
    static unsigned char seen[MOST_BYTES];
    size_t size = slice_size(texture, level);
    CUDA_ARRAY3D_DESCRIPTOR is;
    assert_ok(cuArray3DGetDescriptor_v2(&is, array));
    /* The bytes are compared even so. */
    if ((int)is.Width != extent.width || (int)is.Height != extent.height ||
        (int)greatest(is.Depth, 1) != extent.depth || is.Format != texture->format.array_format ||
        is.NumChannels != texture->format.channels) {
        print_place(texture, level, first);
        print_error("# is %zu x %zu x %zu, with %u channels of format 0x%x and flags 0x%x\n",
                    is.Width, is.Height, is.Depth, is.NumChannels, (unsigned)is.Format, is.Flags);
        wrong_codes++;
    }
    copy_slices(texture, array, extent, seen, false);
    assert_bytes(texture, level, first, seen, pattern(before, level) + (size_t)first * size,
                 (size_t)extent.depth * size);
    if (after)
        copy_slices(texture, array, extent, pattern(after, level) + (size_t)first * size, true);
}

typedef void (*way)(const struct texture *texture, uint64_t before, uint64_t after);

static void by_subresource(const struct texture *texture, uint64_t before, uint64_t after)
{
    for (int level = 0; level < texture->kind.levels; level++) {
        struct extent extent = extent_of(texture, level);
        int count = texture->kind.flags ? extent.depth : 1;
        extent.depth /= count;
        for (int index = 0; index < count; index++)
            exchange(texture, get_array(texture, index, level), extent, level, index, before,
                     after);
    }
}

static void as_a_whole(const struct texture *texture, uint64_t before, uint64_t after)
{
    for (int level = 0; level < texture->kind.levels; level++) {
        CUarray array = get_whole(texture, level);
        CUDA_ARRAY3D_DESCRIPTOR is;
        assert_ok(cuArray3DGetDescriptor_v2(&is, array));
        expect_code(is.Flags & (LAYERED | CUBEMAP), (int)texture->kind.flags);
        exchange(texture, array, extent_of(texture, level), level, 0, before, after);
    }
}

static void map(struct texture *texture)
{
    assert_ok(cuGraphicsMapResources(1, &texture->resource, NULL));
}

static struct texture make_mapped(struct kind kind, struct format format)
{
    struct texture texture = make_texture(kind, format);
    texture.resource = register_image(texture.name, kind.target, 0);
    map(&texture);
    return texture;
}

static void finish(const struct texture *texture)
{
    unmap(texture->resource, NULL);
    assert_ok(cuGraphicsUnregisterResource(texture->resource));
}

/* Twice, since the second map finds its arrays made. */
static void go_both_ways(struct kind kind, struct format format, way use)
{
    struct texture texture = make_texture(kind, format);
    texture.resource =
        register_image(texture.name, kind.target, CU_GRAPHICS_REGISTER_FLAGS_SURFACE_LDST);
    for (uint64_t seed = 1; seed <= 2; seed++) {
        map(&texture);
        use(&texture, seed, seed + 1);
        unmap(texture.resource, NULL);
        assert_gl_has(&texture, seed + 1);
    }
    assert_ok(cuGraphicsUnregisterResource(texture.resource));
}

static void try_formats(struct kind kind, way use)
{
    const struct format formats[] = {RGBA8, BYTES(GL_R8, GL_RED, 1), R16UI, RGBA32F};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        go_both_ways(kind, formats[i], use);
}

/* For what NVIDIA's manual does not list. The bridge must carry it, and the driver need not. */
static bool is_shared(struct kind kind, struct format format)
{
    CUgraphicsResource resource;
    CUresult result =
        cuGraphicsGLRegisterImage(&resource, make_texture(kind, format).name, kind.target, 0);
    if (result != CUDA_SUCCESS && is_native()) {
        print_message("# the driver refuses target 0x%x with format 0x%x: error %d\n", kind.target,
                      format.internal, (int)result);
        return false;
    }
    assert_ok(result);
    assert_ok(cuGraphicsUnregisterResource(resource));
    return true;
}

TEST(each_level_of_a_3d_texture_is_a_3d_array)
{
    try_formats(volume, by_subresource);
    try_formats(volume, as_a_whole);
}

TEST(each_layer_of_each_level_is_a_2d_array)
{
    try_formats(layered, by_subresource);
}

TEST(each_face_of_each_level_is_a_2d_array)
{
    try_formats(cube, by_subresource);
}

TEST(an_array_textures_mipmapped_array_is_layered)
{
    try_formats(layered, as_a_whole);
}

TEST(a_cube_maps_mipmapped_array_is_a_cube_map)
{
    try_formats(cube, as_a_whole);
}

TEST(an_array_of_cube_maps_has_six_layers_for_each)
{
    if (!is_shared(cubes, RGBA8))
        skip();
    try_formats(cubes, by_subresource);
    try_formats(cubes, as_a_whole);
}

/* As nvdiffrast does. */
TEST(an_array_texture_that_is_registered_as_3d_has_all_its_layers_in_one_array)
{
    for (int depth = 1; depth <= 3; depth += 2) {
        struct kind kind = {GL_TEXTURE_2D_ARRAY, {13, 7, depth}, 1, 0};
        struct texture texture = make_texture(kind, RGBA32F);
        texture.resource = register_image(texture.name, GL_TEXTURE_3D, 0);
        map(&texture);
        by_subresource(&texture, 1, 2);
        finish(&texture);
        assert_gl_has(&texture, 2);
    }
}

TEST(srgb_is_not_decoded)
{
    struct format format = BYTES(GL_SRGB8_ALPHA8, GL_RGBA, 4);
    if (!is_shared(flat, format))
        skip();
    glEnable(GL_FRAMEBUFFER_SRGB);
    const struct kind kinds[] = {flat, volume, layered, cube};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        go_both_ways(kinds[i], format, by_subresource);
    glDisable(GL_FRAMEBUFFER_SRGB);
}

static bool has_extension(const char *name)
{
    GLint count;
    if (!has_version(30))
        return false;
    glGetIntegerv(GL_NUM_EXTENSIONS, &count);
    while (count > 0 && strcmp((const char *)glGetStringi(GL_EXTENSIONS, count - 1), name) != 0)
        count--;
    return count > 0;
}

static void try_if_shared(struct format format)
{
    if (is_shared(flat, format))
        go_both_ways(flat, format, by_subresource);
}

TEST(the_other_srgb_formats)
{
    const struct format formats[] = {
        BYTES(GL_SRGB_ALPHA, GL_RGBA, 4), BYTES(GL_SLUMINANCE8, GL_LUMINANCE, 1),
        BYTES(GL_SLUMINANCE, GL_LUMINANCE, 1), BYTES(GL_SLUMINANCE8_ALPHA8, GL_LUMINANCE_ALPHA, 2),
        BYTES(GL_SLUMINANCE_ALPHA, GL_LUMINANCE_ALPHA, 2)};
    for (size_t i = 0; i < (window_is_core() ? 1 : COUNT_OF(formats)); i++)
        try_if_shared(formats[i]);
    if (has_extension("GL_EXT_texture_sRGB_R8"))
        try_if_shared(BYTES(GL_SR8_EXT, GL_RED, 1));
    if (has_extension("GL_EXT_texture_sRGB_RG8"))
        try_if_shared(BYTES(GL_SRG8_EXT, GL_RG, 2));
}

TEST(an_srgb_renderbuffer_has_what_drawing_encoded)
{
    if (!is_shared(flat, BYTES(GL_SRGB8_ALPHA8, GL_RGBA, 4)))
        skip();
    GLuint renderbuffer = attached_renderbuffer(GL_SRGB8_ALPHA8);
    glEnable(GL_FRAMEBUFFER_SRGB);
    glClearColor(1, 0.2159F, 0, 0.4F);
    glClear(GL_COLOR_BUFFER_BIT);
    uint32_t found = exchange_word(renderbuffer, GL_RENDERBUFFER, 0, 0x40302010);
    glDisable(GL_FRAMEBUFFER_SRGB);
    assert_int_equal(found, 0x660080FF);
    assert_int_equal(word_of_framebuffer(), 0x40302010);
}

TEST(what_is_written_through_one_view_is_read_through_the_other)
{
    struct texture texture = make_mapped(layered, RGBA8);
    by_subresource(&texture, 1, 2);
    as_a_whole(&texture, 2, 3);
    by_subresource(&texture, 3, 0);
    finish(&texture);
    assert_gl_has(&texture, 3);
}

TEST(gl_gets_the_writes_through_both_views_and_keeps_the_rest)
{
    struct texture texture = make_mapped(cube, RGBA8);
    CUarray face = get_array(&texture, CU_CUBEMAP_FACE_NEGATIVE_Y, 0);
    CUarray whole = get_whole(&texture, 1);
    size_t size = slice_size(&texture, 0);
    exchange(&texture, face, (struct extent){13, 13, 1}, 0, 3, 1, 2);
    exchange(&texture, whole, extent_of(&texture, 1), 1, 0, 1, 3);
    finish(&texture);
    for (size_t i = 0; i < 6; i++)
        assert_memory_equal(read_gl(&texture, 0) + i * size, pattern(i == 3 ? 2 : 1, 0) + i * size,
                            size);
    assert_memory_equal(read_gl(&texture, 1), pattern(3, 1), level_size(&texture, 1));
    assert_memory_equal(read_gl(&texture, 2), pattern(1, 2), level_size(&texture, 2));
}

TEST(a_map_that_asks_for_no_array_changes_nothing)
{
    struct texture texture = make_mapped(layered, RGBA8);
    finish(&texture);
    assert_gl_has(&texture, 1);
}

TEST(the_programs_state_changes_no_slice_and_is_left_as_it_was_with_its_pending_error)
{
    const GLenum stores[] = {GL_PACK_SKIP_IMAGES, GL_PACK_IMAGE_HEIGHT, GL_UNPACK_SKIP_IMAGES,
                             GL_UNPACK_IMAGE_HEIGHT};
    struct texture texture = make_texture(layered, RGBA8);
    GLint other = (GLint)make_texture(layered, RGBA8).name;
    for (size_t i = 0; i < COUNT_OF(stores); i++)
        glPixelStorei(stores[i], 9);
    glLineWidth(-1);
    texture.resource = register_image(texture.name, layered.target, 0);
    map(&texture);
    by_subresource(&texture, 1, 2);
    finish(&texture);
    GLint value;
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        glGetIntegerv(stores[i], &value);
        glPixelStorei(stores[i], 0);
        expect_code(value, 9);
    }
    assert_int_equal(glGetError(), GL_INVALID_VALUE);
    glGetIntegerv(GL_TEXTURE_BINDING_2D_ARRAY, &value);
    assert_int_equal(value, other);
    assert_gl_has(&texture, 2);
}

TEST(an_index_or_a_level_past_the_last_is_invalid)
{
    const struct kind kinds[] = {layered, cube, volume};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        CUarray array;
        struct texture texture = make_mapped(kinds[i], RGBA8);
        unsigned count = (unsigned)kinds[i].extent.depth;
        unsigned levels = (unsigned)kinds[i].levels;
        expect_code(cuGraphicsSubResourceGetMappedArray(&array, texture.resource, count, 0), 1);
        expect_code(cuGraphicsSubResourceGetMappedArray(&array, texture.resource, 0, levels), 1);
        finish(&texture);
    }
}

TEST(a_texture_with_other_layers_of_the_same_size_in_all_gets_new_arrays)
{
    struct texture texture =
        make_mapped((struct kind){GL_TEXTURE_2D_ARRAY, {13, 7, 2}, 1, LAYERED}, RGBA8);
    by_subresource(&texture, 1, 0);
    unmap(texture.resource, NULL);
    texture.kind.extent = (struct extent){13, 2, 7};
    give_images(&texture, 2);
    map(&texture);
    by_subresource(&texture, 2, 3);
    /* While it is mapped: what CUDA wrote is then for storage that has gone. */
    texture.kind.extent.depth = 3;
    give_images(&texture, 4);
    finish(&texture);
    assert_gl_has(&texture, 4);
}

TEST(gathering_is_for_the_layers_and_does_not_stop_the_whole)
{
    struct texture texture = make_texture(cube, RGBA8);
    texture.resource =
        register_image(texture.name, cube.target, CU_GRAPHICS_REGISTER_FLAGS_TEXTURE_GATHER);
    map(&texture);
    CUDA_ARRAY3D_DESCRIPTOR is;
    assert_ok(cuArray3DGetDescriptor_v2(&is, get_array(&texture, 5, 0)));
    assert_int_equal(is.Flags, CUDA_ARRAY3D_TEXTURE_GATHER);
    as_a_whole(&texture, 1, 0);
    finish(&texture);
}

struct asker {
    pthread_t thread;
    pthread_barrier_t *start;
    CUcontext context;
    CUgraphicsResource resource;
    CUarray last_layer;
};

static void *ask_for_last_layer(void *data)
{
    struct asker *asker = data;
    MUST(cuCtxSetCurrent(asker->context));
    pthread_barrier_wait(asker->start);
    MUST(cuGraphicsSubResourceGetMappedArray(&asker->last_layer, asker->resource,
                                             (unsigned)layered.extent.depth - 1, 0));
    return NULL;
}

TEST(threads_that_ask_for_a_layer_at_once_get_the_same_array)
{
    struct asker askers[4];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, COUNT_OF(askers));
    for (int round = 0; round < 10; round++) {
        struct texture texture = make_mapped(layered, RGBA8);
        for (size_t i = 0; i < COUNT_OF(askers); i++) {
            askers[i] = (struct asker){.start = &start, .resource = texture.resource};
            assert_ok(cuCtxGetCurrent(&askers[i].context));
            pthread_create(&askers[i].thread, NULL, ask_for_last_layer, &askers[i]);
        }
        for (size_t i = 0; i < COUNT_OF(askers); i++)
            pthread_join(askers[i].thread, NULL);
        for (size_t i = 0; i < COUNT_OF(askers); i++)
            assert_ptr_equal(askers[i].last_layer,
                             get_array(&texture, layered.extent.depth - 1, 0));
        by_subresource(&texture, 1, 0);
        finish(&texture);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GL_TEST(each_level_of_a_3d_texture_is_a_3d_array),
        GL_TEST(each_layer_of_each_level_is_a_2d_array),
        GL_TEST(each_face_of_each_level_is_a_2d_array),
        GL_TEST(an_array_texture_that_is_registered_as_3d_has_all_its_layers_in_one_array),
        GL_TEST(a_map_that_asks_for_no_array_changes_nothing),
        GL_TEST(the_programs_state_changes_no_slice_and_is_left_as_it_was_with_its_pending_error),
        GL_TEST(an_index_or_a_level_past_the_last_is_invalid),
        /* Last, what NVIDIA's manual leaves open. */
        GL_TEST(srgb_is_not_decoded),
        GL_TEST(the_other_srgb_formats),
        GL_TEST(an_srgb_renderbuffer_has_what_drawing_encoded),
        GL_TEST(an_array_textures_mipmapped_array_is_layered),
        GL_TEST(what_is_written_through_one_view_is_read_through_the_other),
        GL_TEST(an_array_of_cube_maps_has_six_layers_for_each),
    };
    const struct CMUnitTest bridge_tests[] = {
        GL_TEST(a_texture_with_other_layers_of_the_same_size_in_all_gets_new_arrays),
        GL_TEST(threads_that_ask_for_a_layer_at_once_get_the_same_array),
        /* NVIDIA's whole cube map can be neither copied nor sampled. */
        GL_TEST(a_cube_maps_mipmapped_array_is_a_cube_map),
        GL_TEST(gl_gets_the_writes_through_both_views_and_keeps_the_rest),
        GL_TEST(gathering_is_for_the_layers_and_does_not_stop_the_whole),
    };
    window_open(NULL);
    gpu_start();
    glPixelStorei(GL_PACK_ALIGNMENT, 1);
    glPixelStorei(GL_UNPACK_ALIGNMENT, 1);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (!is_native())
        failures += cmocka_run_group_tests(bridge_tests, NULL, NULL);
    return failures;
}
