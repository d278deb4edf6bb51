/* An NVML in front of the CPU device's. The file that SPY_FAULT names may have one line:
 *
 *   xid DEVICE NUMBER    an event, after which the file is emptied
 *   ecc DEVICE COUNT     uncorrected errors
 *   lost DEVICE 0
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spy.h"

enum { kSuccess = 0, kTimeout = 10, kGpuIsLost = 15, kXidEvent = 8 };

typedef struct {
  void* device;
  unsigned long long type;
  unsigned long long data;
} Event;

int nvmlDeviceGetHandleByUUID(const char* uuid, void** device);
int nvmlDeviceGetUtilizationRates(void* device, unsigned* rates);

static const char* fault_file(void) {
  const char* path = getenv("SPY_FAULT");
  return path != NULL ? path : "";
}

static void* device_at(unsigned long index) {
  char uuid[64];
  void* device = NULL;
  snprintf(uuid, sizeof uuid, "GPU-72677075-2d63-7075-2d64-6576696365%02lx", index);
  nvmlDeviceGetHandleByUUID(uuid, &device);
  return device;
}

/* In the opposite order to the driver's. */
int nvmlDeviceGetMinorNumber(void* device, unsigned* minor) {
  *minor = device == device_at(0) ? 1 : 0;
  return kSuccess;
}

/* The device that has a fault of this kind, or null. */
static void* faulty(const char* kind, unsigned long long* number) {
  char line[64] = "";
  FILE* file = fopen(fault_file(), "re");
  if (file == NULL) return NULL;
  const int has_line = fgets(line, sizeof line, file) != NULL;
  fclose(file);
  if (!has_line || strncmp(line, kind, strlen(kind)) != 0) return NULL;
  char* rest = NULL;
  void* device = device_at(strtoul(line + strlen(kind), &rest, 10));
  *number = strtoull(rest, NULL, 10);
  return device;
}

int nvmlEventSetCreate(void** set) {
  static char only;
  *set = &only;
  return kSuccess;
}

static int registered;

int nvmlDeviceRegisterEvents(void* device, unsigned long long types, void* set) {
  registered = device != NULL && set != NULL && (types & kXidEvent) != 0;
  return kSuccess;
}

int nvmlEventSetWait_v2(void* set, Event* event, unsigned milliseconds) {
  if (!registered || set == NULL || milliseconds != 0) return kTimeout;
  event->type = kXidEvent;
  event->device = faulty("xid", &event->data);
  return event->device != NULL && truncate(fault_file(), 0) == 0 ? kSuccess : kTimeout;
}

int nvmlDeviceGetTotalEccErrors(void* device, int type, int counter, unsigned long long* count) {
  if (faulty("ecc", count) != device || type != 1 || counter != 0) *count = 0;
  return kSuccess;
}

int nvmlDeviceGetUtilizationRates(void* device, unsigned* rates) {
  unsigned long long unused = 0;
  return faulty("lost", &unused) == device ? kGpuIsLost
                                           : REAL(nvmlDeviceGetUtilizationRates)(device, rates);
}
