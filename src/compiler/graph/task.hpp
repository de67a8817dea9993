#pragma once

// Ops on buffers: what the nodes of a graph are made of, and what the passes end with.

#include <optional>
#include <vector>

#include "compute/ops/kernel.hpp"
#include "compute/ops/movement.hpp"
#include "model/model.hpp"

namespace gsyn {

using BufferId = std::size_t;

/// A stretch of the arena. It is zero at the start unless it holds weights or a table.
struct Buffer {
  Index frame_bytes = 0;
  const Part* owner = nullptr;  ///< null for the engine's own few bytes
  const Weights* weights = nullptr;
  std::function<void(std::byte*)> write_table{};  ///< on the host
  Index frames = 1;
  bool is_built = false;   ///< whether a kernel's `pack` fills it, so that it outlasts a restart
  bool by_window = false;  ///< whether its frames are those of a window's steps, and not of a block's
  /// Whether each step writes it before it is read, so that its memory can serve others in between.
  bool is_temporary = false;
  /// Set for a temporary one whose halo stays zero. Only those with the same interior can share memory.
  std::optional<std::pair<Layout, Storage>> zero_halo{};
  Index offset = 0;
  /// The bytes of it that are for other parts than its owner.
  std::vector<std::pair<const Part*, Index>> shares{};

  Index bytes() const { return frames * frame_bytes; }
};

/// An array that a task names before the passes have decided where it lies.
struct Port {
  enum class Kind {
    edge,      ///< what an edge reads
    activity,  ///< a scan's own data store, as it is at the moment
    channel,   ///< one of a scan's
    state,     ///< one of a scan's, after each step of a block
  };

  Kind kind = Kind::edge;
  std::size_t node = 0;
  std::size_t index = 0;
  Dims origin{};  ///< of the operand, from the first cell of the interior
};

struct Operand {
  std::optional<BufferId> buffer;  ///< empty for an absent operand, and for a port
  Layout layout;                   ///< of a port, only the extent counts
  std::optional<Port> port{};

  static Operand of(const Port& port, const Dims& extent) { return {{}, Layout::nhwc(extent), port}; }

  bool is_same(const Operand& other) const { return buffer == other.buffer && layout == other.layout; }
  Operand with(const Layout& other) const { return {buffer, other}; }
  Operand crop(const Dims& origin, const Dims& extent) const {
    Operand part{buffer, layout.crop(origin, extent), port};
    if (!part.port) return part;
    const Dims& at = port->origin;
    part.port->origin = {at.n + origin.n, at.z + origin.z, at.y + origin.y, at.x + origin.x, at.f + origin.f};
    return part;
  }
  Operand with_halo(const Halo& halo) const {
    return crop({0, -halo.before[0], -halo.before[1], -halo.before[2], 0}, halo.around(layout.extent));
  }
};

struct Task {
  /// Which steps of a window it takes, among those of its schedule.
  enum class Steps { all, first, last, all_but_last };

  AnyOp op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  Blend blend = Blend::overwrite();
  Schedule when{};
  const Part* owner = nullptr;            ///< whose name it bears in timings; null for the engine's own
  std::optional<std::size_t> delivers{};  ///< the connection, for the tasks of it that have a choice of route
  bool is_rim = false;  ///< a further piece of a delivery or of its gradient, which neither counts nor names the route
  Storage storage = Storage::real;  ///< of the activity that it delivers
  /// Whether it ends a change of weights among its outputs, so that the kernels that read them must pack them again.
  bool changes_weights = false;
  bool is_message = false;             ///< whether the host does it, with other ranks
  std::size_t draw_schedule = 0;       ///< the one whose clock it is given
  Restarts restarts{};                 ///< that its kernel does by itself
  std::vector<Schedule> stores_all{};  ///< on which others need all its outputs, for a kernel that may skip some
  std::vector<const Part*> joins{};    ///< whose tasks it has taken over
  Steps in_window = Steps::all;
  std::vector<Index> overlaps{};  ///< the tasks beside which it may start, where one of them comes just before
  // In an unrolled graph.
  Range steps{};                           ///< of the window, of which the operands stand at the first
  std::optional<std::size_t> kernel_of{};  ///< an earlier task whose kernel it shares
};

using Tasks = std::vector<Task>;

inline Signature signature_of(const Task& task, Precision precision, Index steps) {
  Signature signature{{}, {}, task.blend, task.storage, precision, steps};
  for (const Operand& operand : task.inputs) signature.inputs.push_back(operand.layout);
  for (const Operand& operand : task.outputs) signature.outputs.push_back(operand.layout);
  return signature;
}

template <class T>
void append(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// The steps that lie so many after those of a schedule.
inline Schedule shifted(const Schedule& when, Index steps) {
  return {when.period, floor_mod(when.phase + steps, when.period)};
}

/// The same tasks, for this part and on these steps.
inline Tasks on_behalf(const Part& owner, Tasks tasks, const Schedule& when = {}) {
  for (Task& task : tasks) {
    task.owner = &owner;
    task.when = when;
  }
  return tasks;
}

/// A ring through which frames pass between the host and the device. It holds two chunks of steps, so that the host
/// can work on one while the device runs the other.
struct Queue {
  std::size_t part = 0;  ///< the input layer or the probe
  Operand first_slot;
  Index slots = 1;
  Schedule when;
  bool of_spikes = false;  ///< whether a frame's values are the words that a SpikeReader writes

  Ring ring() const { return {slots, when.period}; }
  Index frame_values() const { return first_slot.layout.extent.count(); }
  Index bytes() const { return float_bytes(slots * frame_values()); }
};

/// Frames start this many elements apart, which aligns floats, bits and counts alike.
inline constexpr Index frame_alignment = 128;

/// The buffers of a graph.
class Buffers : public std::vector<Buffer> {
 public:
  BufferId add(Index bytes, const Part* owner = nullptr) {
    push_back({bytes, owner});
    return size() - 1;
  }

  /// It has one frame until a pass gives it more.
  Operand add_frame(Layout layout, Index elements, const Part& owner) {
    layout.frame = round_up(elements, frame_alignment);
    return {add(float_bytes(layout.frame), &owner), layout};
  }
  Operand add_frame(const Dims& extent, const Part& owner) {
    return add_frame(Layout::nhwc(extent), extent.count(), owner);
  }

  /// All steps share it.
  Operand add_tensor(const Dims& extent, const Part& owner) {
    const Layout layout = Layout::nhwc(extent);
    return {add(layout.bytes(), &owner), layout};
  }

  Operand add_weights(const Weights& weights, const Part& owner) {
    const Operand operand{add(weights.shape.layout.bytes(), &owner), weights.shape.layout};
    back().weights = &weights;
    return operand;
  }

  Operand add_table(Index bytes, std::function<void(std::byte*)> write, const Part& owner) {
    const Operand operand{add(bytes, &owner), {}};
    back().write_table = std::move(write);
    return operand;
  }
  Operand add_table(std::vector<Index> table, const Part& owner) {
    const auto kept = std::make_shared<const std::vector<Index>>(std::move(table));
    return add_table(
        std::ssize(*kept) * Index{sizeof(Index)},
        [kept](std::byte* out) { std::ranges::copy(std::as_bytes(std::span(*kept)), out); }, owner);
  }
};

}  // namespace gsyn
