// The device's shape. Launch limits are those of compute capability 12.0.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rgpu::cpu {

inline constexpr int kMaxDevices = 16;

inline constexpr std::size_t kDeviceBytes = std::size_t{4} << 30;
inline constexpr std::size_t kAllocationUnit = 512;
inline constexpr std::size_t kMappingUnit = 2 << 20;
inline constexpr int kMaxPitch = 0x7FFF'FFFF;

inline constexpr std::size_t kQueueDepth = 1024;
inline constexpr int kGreatestPriority = -5;

inline constexpr int kMaxBlockThreads = 1024;
inline constexpr std::array<int, 3> kMaxBlock{1024, 1024, 64};
inline constexpr std::array<int, 3> kMaxGrid{0x7FFF'FFFF, 65535, 65535};
inline constexpr int kConstantBytes = 64 * 1024;
inline constexpr int kSharedBytes = 48 * 1024;
inline constexpr int kSharedBytesOptIn = 99 * 1024;
inline constexpr int kReservedSharedBytes = 1024;

inline constexpr int kProcessors = 2;
inline constexpr int kProcessorSharedBytes = kSharedBytesOptIn + kReservedSharedBytes;
inline constexpr int kProcessorThreads = 1536;
inline constexpr int kProcessorBlocks = 24;
inline constexpr int kProcessorRegisters = 65536;

// Textures and surfaces, in elements.
inline constexpr int kMaxTexture1D = 131072;
inline constexpr int kMaxTexture1DLinear = 1 << 28;
inline constexpr std::array<int, 2> kMaxTexture2D{131072, 65536};
inline constexpr std::array<int, 3> kMaxTexture2DLinear{131072, 65000, 2097120};  // and its pitch
inline constexpr int kMaxTexture3D = 16384;
inline constexpr std::array<int, 3> kMaxTexture3DAlternate{8192, 8192, 32768};
inline constexpr int kMaxTextureSide = 32768;  // layered, mipmapped, gathered and cubemap
inline constexpr int kMaxTextureLayers = 2048;
inline constexpr int kMaxCubemapLayers = 2046;

}  // namespace rgpu::cpu
