/* Images of about NUMBER KiB, for the content cache. */

#include "../harness.h"

/* The code comes last, so it runs only if everything before it has arrived in place. With many
 * letters the comments before it cannot be compressed. */
static char* padded_ptx(unsigned letters) {
  size_t size = 0;
  char* code = read_file(beside_program("kernels.ptx"), &size);
  const size_t padding = (size_t)number << 10;
  char* image = malloc(padding + size + 1);
  unsigned state = 1;
  for (size_t at = 0; at < padding; ++at) {
    state = state * 1664525 + 1013904223;
    image[at] = (char)(at % 1024 < 2 ? '/' : 'a' + (state >> 24) % letters);
    if (at % 1024 == 1023) image[at] = '\n';
  }
  memcpy(image + padding, code, size + 1);
  free(code);
  return image;
}

static void check_fold(CUfunction fold) {
  CUdeviceptr word = device_zeros(4);
  unsigned value = 7;
  void* arguments[] = {&word, &value};
  CU(cuLaunchKernel(fold, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
  CHECK(read_word(word) == value);
}

static void check_module(char* image) {
  CUmodule padded = NULL;
  CUfunction fold = NULL;
  start();
  CU(cuModuleLoadData(&padded, image));
  CU(cuModuleGetFunction(&fold, padded, "fold"));
  check_fold(fold);
  free(image);
}

CASE(padded_module) { check_module(padded_ptx(26)); }

CASE(repetitive_module) { check_module(padded_ptx(1)); }

CASE(padded_library_without_a_context) {
  CUlibrary library = NULL;
  CUkernel fold = NULL;
  char* image = padded_ptx(26);
  CU(cuInit(0));
  CU(cuLibraryLoadData(&library, image, NULL, NULL, 0, NULL, NULL, 0));
  start();
  CU(cuLibraryGetKernel(&fold, library, "fold"));
  check_fold((CUfunction)fold);
  free(image);
}

/* As the runtime loads a program's binaries, and looks up their kernels. */
CASE(three_padded_libraries) {
  start();
  for (unsigned letters = 24; letters <= 26; letters++) {
    CUlibrary library = NULL;
    CUkernel found = NULL;
    CUfunction function = NULL;
    char* image = padded_ptx(letters);
    CU(cuLibraryLoadData(&library, image, NULL, NULL, 0, NULL, NULL, 0));
    CU(cuLibraryGetKernel(&found, library, "add"));
    CU(cuKernelGetFunction(&function, found));
    CU(cuLibraryGetKernel(&found, library, "fold"));
    check_fold((CUfunction)found);
    free(image);
  }
}

CASE(padded_link) {
  CUlinkState link = NULL;
  CUmodule linked = NULL;
  CUfunction fold = NULL;
  void* output = NULL;
  size_t size = 0;
  char* image = padded_ptx(26);
  start();
  CU(cuLinkCreate(0, NULL, NULL, &link));
  CU(cuLinkAddData(link, CU_JIT_INPUT_PTX, image, strlen(image), "padded", 0, NULL, NULL));
  CU(cuLinkComplete(link, &output, &size));
  CU(cuModuleLoadData(&linked, output));
  CU(cuModuleGetFunction(&fold, linked, "fold"));
  check_fold(fold);
  CU(cuLinkDestroy(link));
  free(image);
}
