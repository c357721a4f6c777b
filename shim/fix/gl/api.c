/* Looks GL's functions up, and asks about the context. */
#include "fix/gl/api.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define GL_EXTENSIONS 0x1F03
#define GL_NUM_EXTENSIONS 0x821D
#define GL_CONTEXT_FLAGS 0x821E
#define GL_CONTEXT_PROFILE_MASK 0x9126
#define GL_VERTEX_SHADER 0x8B31
#define COMPATIBILITY_PROFILE 2
#define FORWARD_COMPATIBLE 1
#define MARK_SIZE 48

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gl known; /* the functions of the library that was last used */

bool gl_open(struct gl *gl)
{
    struct gl_context context;
    if (!gl_find_context(&context))
        return false;
    pthread_mutex_lock(&lock);
    *gl = known;
    pthread_mutex_unlock(&lock);
    bool is_known =
        gl->context.find == context.find && (void *)gl->GetString == context.find("glGetString");
    gl->context = context;
    if (is_known || context.version < OLDEST_GL)
        return true;
#define FIND(result, name, parameters) gl->name = (__typeof__(gl->name))context.find("gl" #name);
    GL_FUNCTIONS(FIND)
    pthread_mutex_lock(&lock);
    known = *gl;
    pthread_mutex_unlock(&lock);
    return true;
}

int gl_integer(const struct gl *gl, GLenum name)
{
    int value = 0;
    gl->GetIntegerv(name, &value);
    return value;
}

bool gl_has_extension(const struct gl *gl, const char *name)
{
    if (gl->context.version < 30)
        return strstr(gl->GetString(GL_EXTENSIONS), name) != NULL;
    for (int i = gl_integer(gl, GL_NUM_EXTENSIONS); i > 0; i--)
        if (strcmp(gl->GetStringi(GL_EXTENSIONS, (GLuint)i - 1), name) == 0)
            return true;
    return false;
}

bool gl_has_fixed_pipeline(const struct gl *gl)
{
    int version = gl->context.version;
    if (version >= 32)
        return gl_integer(gl, GL_CONTEXT_PROFILE_MASK) & COMPATIBILITY_PROFILE;
    if (version == 31)
        return gl_has_extension(gl, "GL_ARB_compatibility");
    return version < 30 || !(gl_integer(gl, GL_CONTEXT_FLAGS) & FORWARD_COMPATIBLE);
}

static void write_mark(char mark[MARK_SIZE], uint64_t serial)
{
    snprintf(mark, MARK_SIZE, "// cudafix marker %" PRIu64, serial);
}

/* A shader is shared, holds text, and needs no binding; and no program can choose a shader's name.
 */
struct gl_marker gl_marker_create(const struct gl *gl)
{
    static _Atomic uint64_t serial;
    struct gl_marker marker = {gl->CreateShader(GL_VERTEX_SHADER), ++serial};
    char mark[MARK_SIZE];
    write_mark(mark, marker.serial);
    if (marker.shader)
        gl->ShaderSource(marker.shader, 1, (const char *[]){mark}, NULL);
    return marker;
}

bool gl_marker_is_visible(const struct gl *gl, struct gl_marker marker)
{
    if (gl->context.version < OLDEST_GL || !gl->IsShader(marker.shader))
        return false;
    char mark[MARK_SIZE];
    char source[MARK_SIZE] = "";
    write_mark(mark, marker.serial);
    gl->GetShaderSource(marker.shader, MARK_SIZE, NULL, source);
    return strcmp(source, mark) == 0;
}

void gl_reset_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    known = (struct gl){0};
}
