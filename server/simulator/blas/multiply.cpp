// Operands are widened into dense matrices, multiplied by OpenBLAS, and rounded once.

#include <dlfcn.h>

#include <complex>
#include <mutex>
#include <numbers>
#include <vector>

#include "proto/api/libraries/values.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/blas/product.hpp"
#include "server/simulator/device/ptx/narrow.hpp"

namespace rgpu::blas {
namespace {

using Number = std::complex<double>;

constexpr cpu::ptx::Narrow kHalf{5, 10, 16};
constexpr cpu::ptx::Narrow kBrainFloat{8, 7, 16};

struct OutOfBounds {};

// The Fortran interface, with the lengths of the two letters at the end.
using Gemm = void (*)(const char*, const char*, const int*, const int*, const int*, const void*,
                      const void*, const int*, const void*, const int*, const void*, void*,
                      const int*, std::size_t, std::size_t);

void* openblas() {
  static void* const library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  return library;
}

template <class T>
T load(const std::byte* bytes) {
  return Reader(bytes_at(bytes, sizeof(T))).get<T>();
}

template <class T>
void store(std::byte* bytes, T value) {
  std::memcpy(bytes, &value, sizeof value);
}

Number read(const std::byte* bytes, cudaDataType type) {
  switch (type) {
    case CUDA_R_16F:
      return kHalf.read(load<std::uint16_t>(bytes));
    case CUDA_R_16BF:
      return kBrainFloat.read(load<std::uint16_t>(bytes));
    case CUDA_R_64F:
      return load<double>(bytes);
    case CUDA_C_32F:
      return load<std::complex<float>>(bytes);
    case CUDA_C_64F:
      return load<Number>(bytes);
    case CUDA_R_8I:
      return load<std::int8_t>(bytes);
    case CUDA_R_32I:
      return load<std::int32_t>(bytes);
    default:
      return load<float>(bytes);
  }
}

template <class Integer>
Integer saturated(double value) {
  using Limits = std::numeric_limits<Integer>;
  return static_cast<Integer>(std::fmin(std::fmax(std::rint(value), Limits::min()), Limits::max()));
}

void write(std::byte* bytes, cudaDataType type, Number value) {
  switch (type) {
    case CUDA_R_16F:
      return store<std::uint16_t>(bytes, kHalf.write(value.real()));
    case CUDA_R_16BF:
      return store<std::uint16_t>(bytes, kBrainFloat.write(value.real()));
    case CUDA_R_64F:
      return store(bytes, value.real());
    case CUDA_C_32F:
      return store(bytes, std::complex<float>(value));
    case CUDA_C_64F:
      return store(bytes, value);
    case CUDA_R_8I:
      return store(bytes, saturated<std::int8_t>(value.real()));
    case CUDA_R_32I:
      return store(bytes, saturated<std::int32_t>(value.real()));
    default:
      return store(bytes, static_cast<float>(value.real()));
  }
}

std::byte* reach(cpu::NativeLaunch& launch, std::uint64_t address, std::size_t size,
                 bool writes = false) {
  std::byte* bytes = launch.reach(address, size, writes);
  if (bytes == nullptr) throw OutOfBounds();
  return bytes;
}

// One matrix of a batch, which is not empty.
class View {
 public:
  View(cpu::NativeLaunch& launch, const Matrix& matrix, std::int64_t index, std::int64_t rows,
       std::int64_t columns, bool writes = false)
      : matrix_(matrix), element_(lib::size_of(matrix.type)) {
    const std::uint64_t origin =
        matrix.is_list ? load<std::uint64_t>(reach(launch, matrix.address + 8 * index, 8))
                       : matrix.address + std::uint64_t{1} * index * matrix.batch_step * element_;
    const __int128 down = __int128{rows - 1} * matrix.row_step * element_;
    const __int128 across = __int128{columns - 1} * matrix.column_step * element_;
    const __int128 low = std::min<__int128>(down, 0) + std::min<__int128>(across, 0);
    const __int128 size = down + across - 2 * low + element_;
    if (size > INT64_MAX) throw OutOfBounds();
    origin_ = reach(launch, origin + low, size, writes) - static_cast<std::int64_t>(low);
  }

  Number get(std::int64_t row, std::int64_t column) const {
    const Number value = read(at(row, column), matrix_.type);
    return matrix_.is_conjugate ? std::conj(value) : value;
  }
  void set(std::int64_t row, std::int64_t column, Number value) const {
    write(at(row, column), matrix_.type, value);
  }

 private:
  std::byte* at(std::int64_t row, std::int64_t column) const {
    return origin_ + (row * matrix_.row_step + column * matrix_.column_step) * element_;
  }

  const Matrix& matrix_;
  std::int64_t element_;
  std::byte* origin_;
};

template <class T>
std::vector<T> gather(const View& view, std::int64_t rows, std::int64_t columns) {
  std::vector<T> dense(rows * columns);
  for (std::int64_t column = 0; column < columns; ++column) {
    for (std::int64_t row = 0; row < rows; ++row) {
      if constexpr (std::is_floating_point_v<T>) {
        dense[column * rows + row] = static_cast<T>(view.get(row, column).real());
      } else {
        dense[column * rows + row] = static_cast<T>(view.get(row, column));
      }
    }
  }
  return dense;
}

template <class T>
std::vector<T> times(cpu::NativeLaunch& launch, const Product& p, std::int64_t index,
                     const char* routine) {
  static const auto gemm = reinterpret_cast<Gemm>(dlsym(openblas(), routine));
  const auto a = gather<T>(View(launch, p.a, index, p.m, p.k), p.m, p.k);
  const auto b = gather<T>(View(launch, p.b, index, p.k, p.n), p.k, p.n);
  std::vector<T> result(p.m * p.n);
  const auto [m, n, k] =
      std::array{static_cast<int>(p.m), static_cast<int>(p.n), static_cast<int>(p.k)};
  const T one = 1;
  const T zero = 0;
  gemm("N", "N", &m, &n, &k, &one, a.data(), &m, b.data(), &k, &zero, result.data(), &m, 1, 1);
  return result;
}

// cuBLASLt's GELU is the approximation by tanh.
double activated(double x, Activation activation) {
  if (activation == Activation::kRelu) return std::max(x, 0.0);
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

// As in BLAS, what is multiplied by a factor of 0 is not read.
template <class T>
void multiply_as(cpu::NativeLaunch& launch, const Product& p, const char* routine) {
  auto value_of = [&](const Scalar& scalar) {
    return read(scalar.address != 0 ? reach(launch, scalar.address, lib::size_of(p.scale))
                                    : scalar.value.data(),
                p.scale);
  };
  // A real infinity must not meet the zero of an imaginary part.
  auto scaled = [](Number factor, Number value) {
    return std::is_floating_point_v<T> ? factor.real() * value.real() : factor * value;
  };
  const Number alpha = value_of(p.alpha);
  const Number beta = value_of(p.beta);
  for (std::int64_t index = 0; index < p.batch; ++index) {
    const View d(launch, p.d, index, p.m, p.n, true);
    std::optional<View> c;
    std::optional<View> bias;
    if (beta != 0.0) c.emplace(launch, p.c, index, p.m, p.n);
    if (p.bias.address != 0) bias.emplace(launch, p.bias, index, p.m, 1);
    const auto ab =
        alpha != 0.0 && p.k != 0 ? times<T>(launch, p, index, routine) : std::vector<T>();
    for (std::int64_t column = 0; column < p.n; ++column) {
      for (std::int64_t row = 0; row < p.m; ++row) {
        Number value = ab.empty() ? 0 : scaled(alpha, ab[column * p.m + row]);
        if (c) value += scaled(beta, c->get(row, column));
        if (bias) value += bias->get(row, 0);
        if (p.activation != Activation::kNone) value = activated(value.real(), p.activation);
        d.set(row, column, value);
      }
    }
  }
}

}  // namespace

bool is_supported(cudaDataType type) {
  constexpr std::array kTypes{CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F,
                              CUDA_C_32F, CUDA_C_64F,  CUDA_R_8I,  CUDA_R_32I};
  return std::find(kTypes.begin(), kTypes.end(), type) != kTypes.end();
}

bool load_openblas() {
  if (openblas() != nullptr) return true;
  say_once("the CPU device's cuBLAS needs libopenblas.so.0. Install libopenblas0-serial");
  return false;
}

CUresult multiply(cpu::NativeLaunch& launch) noexcept try {
  static std::mutex turn;  // OpenBLAS without threads has no locks of its own
  const std::lock_guard lock(turn);
  const auto product = load<Product>(launch.parameters());
  if (product.scale == CUDA_C_64F) {
    multiply_as<Number>(launch, product, "zgemm_");
  } else if (product.scale == CUDA_C_32F) {
    multiply_as<std::complex<float>>(launch, product, "cgemm_");
  } else if (product.scale == CUDA_R_64F || product.scale == CUDA_R_32I) {
    multiply_as<double>(launch, product, "dgemm_");
  } else {
    multiply_as<float>(launch, product, "sgemm_");
  }
  return CUDA_SUCCESS;
} catch (const OutOfBounds&) {
  return CUDA_ERROR_ILLEGAL_ADDRESS;
} catch (const std::exception&) {
  return CUDA_ERROR_LAUNCH_FAILED;
}

}  // namespace rgpu::blas
