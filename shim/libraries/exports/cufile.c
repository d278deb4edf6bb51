/* In place of cuFile, which moves data between this machine's disks and its GPUs. NVIDIA's starts
 * without the runtime, and then fails without saying why. */

#include <stdatomic.h>
#include <stdio.h>
#include <sys/types.h>

enum { kPlatformNotSupported = 5007 };

typedef struct {
  int error;
  int cuda_error;
} Status;

static void explain(const char* function) {
  static atomic_flag is_said = ATOMIC_FLAG_INIT;
  if (atomic_flag_test_and_set(&is_said)) return;
  fprintf(stderr,
          "rgpu: %s fails: rgpu does not serve cuFile. Read into pinned memory, and copy from "
          "there\n",
          function);
}

#define EXPORT __attribute__((visibility("default")))
#define REFUSED(name)                          \
  EXPORT Status cuFile##name(void) {           \
    explain("cuFile" #name);                   \
    return (Status){kPlatformNotSupported, 0}; \
  }
#define REFUSED_TRANSFER(name)        \
  EXPORT ssize_t cuFile##name(void) { \
    explain("cuFile" #name);          \
    return -kPlatformNotSupported;    \
  }

/* Nothing is ever open or registered. */
EXPORT long cuFileUseCount(void) { return 0; }
EXPORT void cuFileBatchIODestroy(void) {}
EXPORT void cuFileHandleDeregister(void) {}

REFUSED_TRANSFER(Read)
REFUSED_TRANSFER(Readv)
REFUSED_TRANSFER(Write)
REFUSED_TRANSFER(Writev)

REFUSED(BatchIOCancel)
REFUSED(BatchIOGetStatus)
REFUSED(BatchIOSetUp)
REFUSED(BatchIOSubmit)
REFUSED(BufDeregister)
REFUSED(BufRegister)
REFUSED(DriverClose)
REFUSED(DriverClose_v2)
REFUSED(DriverGetP2PFlags)
REFUSED(DriverGetProperties)
REFUSED(DriverOpen)
REFUSED(DriverSetMaxCacheSize)
REFUSED(DriverSetMaxDirectIOSize)
REFUSED(DriverSetMaxPinnedMemSize)
REFUSED(DriverSetP2PFlags)
REFUSED(DriverSetPollMode)
REFUSED(ExportPCIeTopology)
REFUSED(GetBARSizeInKB)
REFUSED(GetParameterBool)
REFUSED(GetParameterGpuBounceBufferSlabArray)
REFUSED(GetParameterMinMaxValue)
REFUSED(GetParameterPosixPoolSlabArray)
REFUSED(GetParameterSizeT)
REFUSED(GetParameterString)
REFUSED(GetStatsL1)
REFUSED(GetStatsL2)
REFUSED(GetStatsL3)
REFUSED(GetStatsLevel)
REFUSED(GetVersion)
REFUSED(HandleRegister)
REFUSED(ReadAsync)
REFUSED(SetParameterBool)
REFUSED(SetParameterGpuBounceBufferSlabArray)
REFUSED(SetParameterPosixPoolSlabArray)
REFUSED(SetParameterSizeT)
REFUSED(SetParameterString)
REFUSED(SetStatsLevel)
REFUSED(StatsReset)
REFUSED(StatsStart)
REFUSED(StatsStop)
REFUSED(StreamDeregister)
REFUSED(StreamRegister)
REFUSED(WriteAsync)
