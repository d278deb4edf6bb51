// A library of its own, which the plugin needs and the server lacks.
#pragma once

struct alignas(16) Anchors {
  float values[8];
};

float sum_of(const Anchors* anchors, int count);
