/* Modules and libraries. Either is its image, and only PTX has code for this GPU. */
#include "sim.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

static bool is_wrapped_fatbin(const void *image)
{
    return image && strncmp(image, "\xb1\x43\x62\x46", 4) == 0;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    REQUIRE(module && image);
    if (strncmp(image, "\x50\xed\x55\xba", 4) == 0 ||
        (strncmp(image, ELFMAG, SELFMAG) == 0 && ((const Elf64_Ehdr *)image)->e_machine == 190))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (!strstr(image, ".entry"))
        return CUDA_ERROR_INVALID_IMAGE;
    if (strstr(image, ".version 99."))
        return FAIL(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "No device code for ISA 90");
    if (strstr(image, "sm_120") || strstr(image, " rte;"))
        return CUDA_ERROR_INVALID_PTX;
    *module = (CUmodule)image;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    REQUIRE(count == 0 && !options && !values);
    return cuModuleLoadData(module, image);
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
    return cuModuleLoadData(module, image);
}

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
    REQUIRE(module && path);
    return access(path, R_OK) == 0 ? CUDA_ERROR_INVALID_IMAGE : CUDA_ERROR_FILE_NOT_FOUND;
}

CUresult cuLibraryUnload(CUlibrary library)
{
    REQUIRE(library);
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
    if (is_wrapped_fatbin(library))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    return cuModuleGetFunction((CUfunction *)kernel, (CUmodule)library, name);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jit_options,
                           void **jit_values, unsigned jit_count, CUlibraryOption *options,
                           void **values, unsigned count)
{
    REQUIRE(!jit_options && !jit_values && jit_count == 0 && !options && !values && count == 0);
    if (!is_wrapped_fatbin(code))
        return cuModuleLoadData((CUmodule *)library, code);
    *library = (CUlibrary)code; /* lazily */
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernelCount(unsigned *count, CUlibrary library)
{
    return cuModuleGetFunctionCount(count, (CUmodule)library);
}

CUresult cuLibraryEnumerateKernels(CUkernel *kernels, unsigned count, CUlibrary library)
{
    return cuModuleEnumerateFunctions((CUfunction *)kernels, count, (CUmodule)library);
}

CUresult cuKernelGetName(const char **name, CUkernel kernel)
{
    return cuFuncGetName(name, (CUfunction)kernel);
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
    REQUIRE(function && kernel);
    *function = (CUfunction)kernel;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice device)
{
    TRY(check_device(device));
    return cuFuncGetAttribute(value, attribute, (CUfunction)kernel);
}
