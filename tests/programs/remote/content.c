/* Images of about NUMBER KiB, for the content cache. */

#include "../harness.h"

/* The code comes last, so it runs only if everything before it has arrived in place. */
static char* padded_ptx(void) {
  size_t size = 0;
  char* code = read_file(beside_program("kernels.ptx"), &size);
  const size_t padding = (size_t)number << 10;
  char* image = malloc(padding + size + 1);
  memset(image, '/', padding);
  for (size_t end = 1023; end < padding; end += 1024) {
    image[end - 1] = (char)('a' + end / 1024 % 23);
    image[end] = '\n';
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

CASE(padded_module) {
  CUmodule padded = NULL;
  CUfunction fold = NULL;
  char* image = padded_ptx();
  start();
  CU(cuModuleLoadData(&padded, image));
  CU(cuModuleGetFunction(&fold, padded, "fold"));
  check_fold(fold);
  free(image);
}

CASE(padded_library_without_a_context) {
  CUlibrary library = NULL;
  CUkernel fold = NULL;
  char* image = padded_ptx();
  CU(cuInit(0));
  CU(cuLibraryLoadData(&library, image, NULL, NULL, 0, NULL, NULL, 0));
  start();
  CU(cuLibraryGetKernel(&fold, library, "fold"));
  check_fold((CUfunction)fold);
  free(image);
}

CASE(padded_link) {
  CUlinkState link = NULL;
  CUmodule linked = NULL;
  CUfunction fold = NULL;
  void* output = NULL;
  size_t size = 0;
  char* image = padded_ptx();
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
