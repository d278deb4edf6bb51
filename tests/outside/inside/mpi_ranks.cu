// One rank of an MPI job that checks its own results.
//
//   mpi_ranks share BYTES              its device has this much, whatever the other ranks take
//   mpi_ranks reduce MEMORY COUNT...   sums that many words of each rank's kernel over all ranks
//   mpi_ranks ring MEMORY COUNT...     passes them to the next rank
//
// MPI is given MEMORY: host, pinned, device, pool, managed, or slice, which is the start of a
// device allocation that takes 3/8 of the share. Commands are joined by "then".
// CUDA starts before MPI, unless the first word is --mpi-first.

#include <cuda.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#define CHECK(condition) ((condition) ? void() : fail(__LINE__, #condition))
#define CUDA(call) CHECK((call) == cudaSuccess)

namespace {

using Word = unsigned;
using Arguments = std::vector<std::string>;

int rank, ranks;

void fail(int line, const char* what) {
  std::fprintf(stderr, "FAILED in rank %d at line %d: %s (%s)\n", rank, line, what,
               cudaGetErrorName(cudaGetLastError()));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// Differs with each argument, so that a stale, misplaced or missing part changes a sum.
__host__ __device__ Word term(Word rank, Word round, Word index) {
  return (rank + 1) * (rank + round + 2) * (index * 2654435761U + round + 1);
}

__global__ void compute(Word* words, Word count, Word rank, Word round) {
  for (Word i = threadIdx.x; i < count; i += blockDim.x) words[i] = term(rank, round, i);
}

// Words that a kernel can reach, and the pointer by which MPI gets them.
class Buffer {
 public:
  Buffer(const std::string& memory, Word count) : memory_(memory), count_(count) {
    if (memory == "pool") {
      CUDA(cudaMallocAsync(&device_, bytes(), nullptr));
    } else if (memory == "managed") {
      CUDA(cudaMallocManaged(&device_, bytes()));
    } else if (memory == "slice") {
      std::size_t free = 0, total = 0;
      CUDA(cudaMemGetInfo(&free, &total));
      CUDA(cudaMalloc(&device_, total / 8 * 3));
    } else {
      CHECK(memory == "host" || memory == "pinned" || memory == "device");
      CUDA(cudaMalloc(&device_, bytes()));
    }
    if (memory == "host") CHECK(host_ = static_cast<Word*>(std::malloc(bytes())));
    if (memory == "pinned") CUDA(cudaMallocHost(&host_, bytes()));
    CUDA(cudaMemset(device_, 0, bytes()));
    publish();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    if (memory_ == "host") std::free(host_);
    if (memory_ == "pinned") CUDA(cudaFreeHost(host_));
    CUDA(memory_ == "pool" ? cudaFreeAsync(device_, nullptr) : cudaFree(device_));
  }

  Word* for_mpi() const { return host_ != nullptr ? host_ : device_; }

  void fill(Word round) {
    compute<<<1, 32>>>(device_, count_, rank, round);
    CUDA(cudaGetLastError());
    publish();
  }

  std::vector<Word> read() const {
    std::vector<Word> words(count_);
    CUDA(cudaMemcpy(words.data(), for_mpi(), bytes(), cudaMemcpyDefault));
    return words;
  }

 private:
  std::size_t bytes() const { return count_ * sizeof(Word); }

  void publish() {
    if (host_ != nullptr) CUDA(cudaMemcpy(host_, device_, bytes(), cudaMemcpyDeviceToHost));
    CUDA(cudaDeviceSynchronize());
  }

  std::string memory_;
  Word count_;
  Word* device_ = nullptr;
  Word* host_ = nullptr;
};

void share(std::size_t bytes) {
  std::size_t total = 0, free = 0;
  CHECK(cuDeviceTotalMem(&total, 0) == CUDA_SUCCESS && total == bytes);
  CHECK(cuMemGetInfo(&free, &total) == CUDA_SUCCESS && total == bytes);
  CUdeviceptr most = 0, more = 0;
  CHECK(cuMemAlloc(&more, bytes + 1) == CUDA_ERROR_OUT_OF_MEMORY);
  // One rank after another takes most of its share and keeps it, which leaves the others' alone.
  for (int turn = 0; turn < ranks; ++turn) {
    if (turn == rank) {
      CHECK(cuMemGetInfo(&free, &total) == CUDA_SUCCESS && free > bytes / 8 * 7 && free <= bytes);
      CHECK(cuMemAlloc(&most, bytes / 8 * 7) == CUDA_SUCCESS);
      CHECK(cuMemGetInfo(&free, &total) == CUDA_SUCCESS && free <= bytes / 8);
      CHECK(cuMemAlloc(&more, bytes / 4) == CUDA_ERROR_OUT_OF_MEMORY);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  CHECK(cuMemFree(most) == CUDA_SUCCESS);
}

// The second round finds the buffers in UCX's caches, and a later call may get their addresses.
void exchange(bool reduce, const std::string& memory, Word count) {
  static Word round = 0;
  Buffer own(memory, count), result(memory, count);
  const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
  for (const Word end = round + 2; round < end; ++round) {
    own.fill(round);
    if (reduce) {
      MPI_Allreduce(own.for_mpi(), result.for_mpi(), count, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
    } else {
      MPI_Sendrecv(own.for_mpi(), count, MPI_UNSIGNED, next, 0, result.for_mpi(), count,
                   MPI_UNSIGNED, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    std::vector<Word> wanted(count);
    for (int from = 0; from < ranks; ++from) {
      if (!reduce && from != previous) continue;
      for (Word i = 0; i < count; ++i) wanted[i] += term(from, round, i);
    }
    CHECK(result.read() == wanted);
  }
}

void run(const Arguments& words) {
  CHECK(words.size() >= 2);
  if (words[0] == "share") return share(std::stoull(words[1]));
  CHECK(words.size() > 2 && (words[0] == "reduce" || words[0] == "ring"));
  for (std::size_t i = 2; i < words.size(); ++i) {
    exchange(words[0] == "reduce", words[1], std::stoul(words[i]));
  }
}

bool is_loaded(const std::string& file) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(file) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  const bool mpi_first = argc > 1 && argv[1] == std::string("--mpi-first");
  const Arguments words(argv + 1 + mpi_first, argv + argc);
  const cudaError_t started = mpi_first ? cudaSuccess : cudaSetDevice(0);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CUDA(started);
  CUDA(cudaSetDevice(0));
  CHECK(is_loaded("/libuct_cuda.so") && is_loaded("/libucm_cuda.so"));
  for (auto first = words.begin();;) {
    const auto last = std::find(first, words.end(), "then");
    run({first, last});
    if (last == words.end()) break;
    first = last + 1;
  }
  MPI_Finalize();
  std::printf("rank %d of %d passed\n", rank, ranks);
}
