#pragma once

#include <cstdint>
#include <string_view>

// The recursion of simd/schur.cpp, with the same roundings, for OpenCL, CUDA and HIP.
//
// A group takes one recursion. Each member holds CHUNK consecutive elements of u, v and x in
// registers, and the group's members together hold a tile. A step needs only two values from other
// members: the u to the left of a chunk, and v[k]. They are passed through two sets of shared slots
// in turn, so one barrier a step is enough: nobody writes a set that another may still be reading.
// A row longer than a tile takes several, and each first repeats the steps that those before it
// found.

namespace shardwise::corpus {

inline constexpr const char* schur_entry = "schur";
inline constexpr std::uint32_t schur_chunk = 16;
inline constexpr std::uint32_t schur_largest_group = 256;
/// Doubles of working memory for each element of a row.
inline constexpr std::uint32_t schur_notes = 4;

/// For each recursion, `inputs` has the column and then z, and `outputs` gets x and then a 1 if it
/// succeeded.
inline constexpr std::string_view schur_source = R"(
#define CHUNK 16
#define NEGLIGIBLE 7.888609052210118e-31 /* 2**-100 */

KERNEL void schur(GLOBAL const double* inputs, GLOBAL double* outputs, GLOBAL double* notes, unsigned n) {
  SHARED double edges[2][257];
  SHARED double heads[2];
  SHARED double carried_pivot;

  GLOBAL const double* column = inputs + (size_t)GROUP * 2 * n;
  GLOBAL const double* z = column + n;
  GLOBAL double* out = outputs + (size_t)GROUP * (n + 1);
  GLOBAL double* rhos = notes + (size_t)GROUP * 4 * n;
  GLOBAL double* weights = rhos + n;
  GLOBAL double* edges_in = weights + n;
  GLOBAL double* edges_out = edges_in + n;

  const unsigned me = MEMBER;
  const unsigned tile_size = GROUP_SIZE * CHUNK;
  const double smallest = NEGLIGIBLE * column[0];
  if (me == 0) {
    out[n] = 1;
    carried_pivot = 0;
  }

  for (unsigned first = 0; first < n; first += tile_size) {
    const unsigned mine = first + me * CHUNK;
    const unsigned end = first + tile_size < n ? first + tile_size : n;
    double u[CHUNK], v[CHUNK], x[CHUNK];
#pragma unroll
    for (unsigned c = 0; c < CHUNK; ++c) {
      const double lag = mine + c < n ? column[mine + c] : 0.0;
      u[c] = x[c] = 0;
      v[c] = fabs(lag) < smallest ? 0.0 : lag;
    }
    BARRIER();
    double pivot = carried_pivot;

    for (unsigned k = 0; k < end; ++k) {
      const unsigned set = k & 1;
      const bool owns_step = k >= mine && k < mine + CHUNK;
      edges[set][me + 1] = u[CHUNK - 1];
      if (me == 0) edges[set][0] = k < first ? edges_in[k] : pivot;
      if (me == GROUP_SIZE - 1 && end < n) edges_out[k] = u[CHUNK - 1];
      if (owns_step) {
        double head = v[0];
#pragma unroll
        for (unsigned c = 1; c < CHUNK; ++c) head = mine + c == k ? v[c] : head;
        heads[set] = head;
      }
      BARRIER();

      if (k < mine + CHUNK) {
        double rho, weight;
        if (k < first) {
          rho = rhos[k];
          weight = weights[k];
        } else {
          const double head = heads[set];
          rho = k == 0 ? -1.0 : head / pivot;
          const bool sound = k == 0 || fabs(rho) < 1;
          if (fabs(rho) < NEGLIGIBLE) rho = 0;
          pivot = pivot - rho * head;
          weight = z[k] / sqrt(pivot);
          if (owns_step) {
            rhos[k] = rho;
            weights[k] = weight;
            if (!sound || !(pivot > 0)) out[n] = 0;
            if (k + 1 == end) carried_pivot = pivot;
          }
        }
        double before = edges[set][me];
#pragma unroll
        for (unsigned c = 0; c < CHUNK; ++c) {
          const double rotated = before - rho * v[c];
          v[c] = v[c] - rho * before;
          before = u[c];
          u[c] = rotated;
          x[c] = mine + c >= k ? x[c] + rotated * weight : x[c];
        }
      }
    }

#pragma unroll
    for (unsigned c = 0; c < CHUNK; ++c) {
      if (mine + c < n) out[mine + c] = x[c];
    }
    GLOBAL double* spare = edges_in;
    edges_in = edges_out;
    edges_out = spare;
  }
}
)";

}  // namespace shardwise::corpus
