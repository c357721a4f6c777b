/* The GL types that cudaGL.h names, so that building needs no GL headers. */
#pragma once
typedef unsigned int GLenum;
typedef unsigned int GLuint;
