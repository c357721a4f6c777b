/* The EGL core type that cudaEGL.h names, so that building needs no EGL headers. */
#pragma once
typedef int EGLint;
