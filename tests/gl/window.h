/* Real GL contexts for the tests, of the kind that GL_WAY names: glx (the default) or egl, and core
 * or compat (the default). A failure ends the program. */
#pragma once

#define GL_GLEXT_PROTOTYPES
#include <GL/gl.h>
#include <GL/glext.h>

#ifdef __cplusplus
extern "C" {
#else
#include <stdbool.h>
#endif

/* A new context, made current. SHARED may be NULL. */
void *window_open(void *shared);

/* With NULL, none is current. */
void window_use(void *context);
void window_close(void *context);

bool window_is_core(void);

/* A buffer whose word I is SEED + I. It is left unbound. */
GLuint buffer_of_words(unsigned count, unsigned seed);
void refill_buffer(GLuint buffer, unsigned count, unsigned seed);
unsigned word_of_buffer(GLuint buffer, unsigned index);

#ifdef __cplusplus
}
#endif
