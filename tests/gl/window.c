/* GLX and EGL contexts on a pixel buffer, which needs no window manager. */
#include "gl/window.h"

#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Display *x_display;
static GLXFBConfig x_config;
static GLXPbuffer x_surface;
static EGLDisplay egl_display;

static bool way_has(const char *word)
{
    const char *way = getenv("GL_WAY");
    return way && strstr(way, word);
}

bool window_is_core(void)
{
    return way_has("core");
}

static void need(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "no %s\n", what);
    exit(EXIT_FAILURE);
}

static void *create_with_glx(void *shared)
{
    if (!x_display) {
        int count = 0;
        x_display = XOpenDisplay(NULL);
        need(x_display, "display");
        GLXFBConfig *configs = glXChooseFBConfig(
            x_display, 0, (int[]){GLX_DRAWABLE_TYPE, GLX_PBUFFER_BIT, None}, &count);
        need(count > 0, "GLX configuration");
        x_config = configs[0];
        XFree(configs);
        x_surface = glXCreatePbuffer(x_display, x_config,
                                     (int[]){GLX_PBUFFER_WIDTH, 16, GLX_PBUFFER_HEIGHT, 16, None});
    }
    PFNGLXCREATECONTEXTATTRIBSARBPROC create =
        (PFNGLXCREATECONTEXTATTRIBSARBPROC)glXGetProcAddressARB(
            (const GLubyte *)"glXCreateContextAttribsARB");
    int core[] = {GLX_CONTEXT_MAJOR_VERSION_ARB, 3, GLX_CONTEXT_MINOR_VERSION_ARB, 3, None};
    return create(x_display, x_config, shared, True, window_is_core() ? core : (int[]){None});
}

static void *create_with_egl(void *shared)
{
    if (!egl_display) {
        egl_display =
            eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, EGL_DEFAULT_DISPLAY, NULL);
        need(eglInitialize(egl_display, NULL, NULL), "EGL display");
    }
    EGLint core[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 3, EGL_NONE};
    EGLint embedded[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
    eglBindAPI(way_has("gles") ? EGL_OPENGL_ES_API : EGL_OPENGL_API);
    return eglCreateContext(egl_display, EGL_NO_CONFIG_KHR, shared,
                            window_is_core()  ? core
                            : way_has("gles") ? embedded
                                              : NULL);
}

void *window_open(void *shared)
{
    void *context = way_has("egl") ? create_with_egl(shared) : create_with_glx(shared);
    need(context, "GL context");
    window_use(context);
    return context;
}

void window_use(void *context)
{
    GLXPbuffer surface = context ? x_surface : None;
    need(way_has("egl") ? eglMakeCurrent(egl_display, EGL_NO_SURFACE, EGL_NO_SURFACE, context)
                        : (unsigned)glXMakeContextCurrent(x_display, surface, surface, context),
         "current GL context");
}

void window_close(void *context)
{
    window_use(NULL);
    if (way_has("egl"))
        eglDestroyContext(egl_display, context);
    else
        glXDestroyContext(x_display, context);
}

void refill_buffer(GLuint buffer, unsigned count, unsigned seed)
{
    unsigned *words = calloc(count + 1, sizeof *words);
    for (unsigned i = 0; i < count; i++)
        words[i] = seed + i;
    glBindBuffer(GL_COPY_WRITE_BUFFER, buffer);
    glBufferData(GL_COPY_WRITE_BUFFER, (GLsizeiptr)(count * sizeof *words), words, GL_DYNAMIC_DRAW);
    glBindBuffer(GL_COPY_WRITE_BUFFER, 0);
    free(words);
}

GLuint buffer_of_words(unsigned count, unsigned seed)
{
    GLuint buffer;
    glGenBuffers(1, &buffer);
    refill_buffer(buffer, count, seed);
    return buffer;
}

unsigned word_of_buffer(GLuint buffer, unsigned index)
{
    unsigned word = 0;
    glBindBuffer(GL_COPY_WRITE_BUFFER, buffer);
    glGetBufferSubData(GL_COPY_WRITE_BUFFER, (GLintptr)(index * sizeof word), sizeof word, &word);
    glBindBuffer(GL_COPY_WRITE_BUFFER, 0);
    return word;
}
