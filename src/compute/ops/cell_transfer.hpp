#pragma once

// The portable ops that move listed cells between a tile and a wire, which is a buffer of messages.
//
// A wire has an entry for each cell, and an entry has each step and batch element of it in turn. Spikes take a bit
// each, in whole bytes for a cell. A table has a cell's offset from the first cell of the operand.

#include <string_view>

#include "compute/ops/kernel.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

struct Wire {
  bool of_bits = false;

  /// The floats or bytes of one cell.
  GSYN_HOST_DEVICE Index width(Index features) const { return of_bits ? ceil_div(features, 8) : features; }
  Index cell_bytes(Index features) const { return width(features) * (of_bits ? 1 : float_bytes(1)); }
};

/// Inputs of a pack, or outputs of an unpack: a store's floats and its bits, of which either may be absent.
struct ListedCells {
  Wire wire;
  Index first_entry = 0;
  Dims extent;  ///< the batch, 1, the steps, the entries and the width
  const Index* table = nullptr;
  Layout store;

  ListedCells(Wire own, Range entries, const Binding& io, const Layout& layout, const Index* offsets)
      : wire(own),
        first_entry(entries.begin),
        extent{layout.extent.n, 1, io.steps, entries.size(), own.width(layout.extent.f)},
        table(offsets),
        store(layout) {}

  GSYN_HOST_DEVICE Index cell(const Dims& at) const {
    return store.offset + at.y * store.frame + at.n * store.stride.n + table[at.x];
  }
  GSYN_HOST_DEVICE Index slot(const Dims& at) const {
    return (((first_entry + at.x) * extent.y + at.y) * extent.n + at.n) * extent.f + at.f;
  }
  GSYN_HOST_DEVICE Index bits_in(const Dims& at) const { return std::min<Index>(store.extent.f - 8 * at.f, 8); }
};

/// Inputs: a store's floats, its bits and the table. Output: the wire.
struct PackCells {
  static constexpr std::string_view name = "pack_cells";
  static constexpr bool takes_blocks = true;

  Wire wire;
  Range entries;

  struct Body {
    ListedCells cells;
    const float* values;
    const std::uint8_t* bits;
    void* out;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Index cell = cells.cell(at);
      if (!cells.wire.of_bits) {
        static_cast<float*>(out)[cells.slot(at)] = values[cell + at.f];
        return;
      }
      unsigned byte = bits != nullptr ? bits[cell / 8 + at.f] : 0;
      for (Index i = 0; bits == nullptr && i < cells.bits_in(at); ++i)
        byte |= (values[cell + 8 * at.f + i] != 0 ? 1U : 0U) << i;
      static_cast<std::uint8_t*>(out)[cells.slot(at)] = static_cast<std::uint8_t>(byte);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const ListedCells cells(wire, entries, io, io.inputs[0].layout, io.input<Index>(2).buffer);
    device.each(cells.extent, Body{cells, io.input(0).buffer, io.input<std::uint8_t>(1).buffer, io.outputs[0].buffer});
  }
};

/// Inputs: the wire and the table. Outputs: a store's floats and its bits.
struct UnpackCells {
  static constexpr std::string_view name = "unpack_cells";
  static constexpr bool takes_blocks = true;

  Wire wire;
  Range entries;

  struct Body {
    ListedCells cells;
    const void* in;
    float* values;
    std::uint8_t* bits;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Index cell = cells.cell(at);
      if (!cells.wire.of_bits) {
        values[cell + at.f] = static_cast<const float*>(in)[cells.slot(at)];
        return;
      }
      const std::uint8_t byte = static_cast<const std::uint8_t*>(in)[cells.slot(at)];
      if (bits != nullptr) bits[cell / 8 + at.f] = byte;
      for (Index i = 0; values != nullptr && i < cells.bits_in(at); ++i)
        values[cell + 8 * at.f + i] = static_cast<float>(byte >> i & 1U);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const ListedCells cells(wire, entries, io, io.outputs[0].layout, io.input<Index>(1).buffer);
    device.each(cells.extent, Body{cells, io.inputs[0].buffer, io.output(0).buffer, io.output<std::uint8_t>(1).buffer});
  }
};

/// Gives each cell of its output the sum of some entries. Inputs: a wire of floats, and a table. That starts with the
/// place in it of each cell's list of entries, and of the end of the last.
struct SumCells {
  static constexpr std::string_view name = "sum_cells";
  static constexpr bool takes_blocks = true;

  struct Body {
    const float* wire;
    const Index* table;
    Index entry_length;
    View<float> out;
    Blend blend;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Dims& extent = out.extent();
      const Index cell = (at.z * extent.y + at.y) * extent.x + at.x;
      double sum = 0;
      for (Index i = table[cell]; i < table[cell + 1]; ++i)
        sum += wire[table[i] * entry_length + at.n * extent.f + at.f];
      blend.store(out[at], sum);
    }
  };

  template <class Device>
  static void run(const Device& device, const Binding& io, Blend blend) {
    const Dims& extent = io.outputs[0].extent();
    const Index length = extent.n * extent.f;
    for (Index step = 0; step < io.steps; ++step) {
      device.each(extent, Body{io.input(0).buffer + step * length, io.input<Index>(1).buffer, io.steps * length,
                               io.output(0).at_step(step), blend});
    }
  }
};

}  // namespace gsyn
