#pragma once

// The portable ops that move listed cells between a tile and a wire, which is a buffer of messages.
//
// A wire has an entry for each cell, and an entry has each step and batch element of it in turn. Spikes and counts are
// packed, eight at a time. A table counts cells from the first cell of the operand.

#include <string_view>

#include "compute/ops/packed.hpp"

namespace gsyn {

struct Wire {
  ValueType type{};

  /// The floats of one cell, or its groups of eight.
  GSYN_HOST_DEVICE Index width(Index features) const { return type.most == 0 ? features : ceil_div(features, 8); }
  GSYN_HOST_DEVICE Index group_bytes() const { return element_bits(type.packing()); }
  Index cell_bytes(Index features) const { return width(features) * (type.is_real() ? float_bytes(1) : group_bytes()); }
};

/// The listed cells of a store, and their places on a wire.
struct ListedCells {
  Wire wire;
  Index first_entry = 0;
  Dims extent;  ///< the batch, 1, the steps, the entries and the width
  const Index* table = nullptr;
  Index features = 0;

  ListedCells(const Wire& own, Range entries, const Binding& io, const Dims& store, const Index* cells)
      : wire(own),
        first_entry(entries.begin),
        extent{store.n, 1, io.steps, entries.size(), own.width(store.f)},
        table(cells),
        features(store.f) {}

  GSYN_HOST_DEVICE Index cell(const Dims& at, const Layout& store) const {
    return store.offset + at.y * store.frame + at.n * store.stride.n + table[at.x] * store.stride.x;
  }
  GSYN_HOST_DEVICE Index slot(const Dims& at) const {
    return (((first_entry + at.x) * extent.y + at.y) * extent.n + at.n) * extent.f + at.f;
  }
  /// Of a group in a packed store.
  GSYN_HOST_DEVICE Index first_byte(const Dims& at, const Layout& store) const {
    return (cell(at, store) / 8 + at.f) * wire.group_bytes();
  }
  GSYN_HOST_DEVICE Index group_size(const Dims& at) const { return std::min<Index>(features - 8 * at.f, 8); }
};

/// Inputs: a store's floats and its packed form, of which either may be absent, and the table. Output: the wire.
struct PackCells {
  static constexpr std::string_view name = "pack_cells";
  static constexpr bool takes_blocks = true;

  Wire wire;
  Range entries;

  struct Body {
    ListedCells cells;
    View<const float> values;
    View<const std::uint8_t> packed;
    void* out;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const ValueType& type = cells.wire.type;
      const Index first = cells.cell(at, values.layout);
      if (type.most == 0) {
        static_cast<float*>(out)[cells.slot(at)] = values.buffer[first + at.f];
        return;
      }
      const std::uint32_t group =
          packed.buffer != nullptr ? 0 : type.pack(values.buffer + first + 8 * at.f, cells.group_size(at));
      for (Index i = 0, bytes = cells.wire.group_bytes(); i < bytes; ++i) {
        static_cast<std::uint8_t*>(out)[cells.slot(at) * bytes + i] =
            packed.buffer != nullptr ? packed.buffer[cells.first_byte(at, packed.layout) + i]
                                     : static_cast<std::uint8_t>(group >> 8 * i);
      }
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const ListedCells cells(wire, entries, io, io.inputs[0].extent(), io.input<Index>(2).buffer);
    device.each(cells.extent, Body{cells, io.input(0), io.input<std::uint8_t>(1), io.outputs[0].buffer});
  }
};

/// Inputs: the wire and the table. Outputs: a store's floats and its packed form.
struct UnpackCells {
  static constexpr std::string_view name = "unpack_cells";
  static constexpr bool takes_blocks = true;

  Wire wire;
  Range entries;

  struct Body {
    ListedCells cells;
    const void* in;
    View<float> values;
    View<std::uint8_t> packed;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const ValueType& type = cells.wire.type;
      const Index first = cells.cell(at, values.layout);
      if (type.most == 0) {
        values.buffer[first + at.f] = static_cast<const float*>(in)[cells.slot(at)];
        return;
      }
      const Index bytes = cells.wire.group_bytes();
      std::uint32_t group = 0;
      for (Index i = 0; i < bytes; ++i) {
        const std::uint8_t byte = static_cast<const std::uint8_t*>(in)[cells.slot(at) * bytes + i];
        if (packed.buffer != nullptr) packed.buffer[cells.first_byte(at, packed.layout) + i] = byte;
        group |= std::uint32_t{byte} << 8 * i;
      }
      for (Index i = 0; values.buffer != nullptr && i < cells.group_size(at); ++i)
        values.buffer[first + 8 * at.f + i] = type.value_of(group >> i * bytes & ((1U << bytes) - 1));
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const ListedCells cells(wire, entries, io, io.outputs[0].extent(), io.input<Index>(1).buffer);
    device.each(cells.extent, Body{cells, io.inputs[0].buffer, io.output(0), io.output<std::uint8_t>(1)});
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
