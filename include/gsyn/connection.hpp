#pragma once

// gsyn's connections within a simulator that owns its layers.

#include <map>

#include "gsyn/context.hpp"
#include "gsyn/embed.hpp"

namespace gsyn::embed {

/// One of the host's layers.
///
/// Its data store is [batch, spatial axes with the halo, features], and its GSyn buffer is [channels, batch, spatial
/// axes, features]. Both are float32 without gaps, and start on a multiple of 16 bytes.
struct Layer {
  std::string name;
  Extents shape;  ///< as in params, with the features last
  std::int64_t batch = 1;
  /// The cells at each end of each spatial axis: one number for all, or one for each. The host fills them.
  Extents halo_before{0};
  Extents halo_after{};  ///< empty for the same as before
  std::vector<std::string> channels{"excitatory", "inhibitory"};
  bool binary = false;  ///< a promise that its data store holds only 0 and 1, which is faster
  /// How the host fills the halo, as in params. It says where a transpose's results beyond the edge go.
  std::string border = "zero";

  std::int64_t store_size() const;
  std::int64_t gsyn_size() const;
  bool operator==(const Layer&) const = default;
};

class ConnectionGroup;

/// It keeps the device, the stream and the route that its context had when it was made. Connections that were made
/// together serve one thread at a time, together with that context.
class Connection {
 public:
  /// `params` are the keys of one connection, apart from `pre` and `post`.
  Connection(Context& context, const Layer& pre, const Layer& post, const Params& params);
  Connection(Connection&&) noexcept = default;
  Connection& operator=(Connection&&) noexcept = default;

  /// One step: adds what the activity delivers to the connection's channel. On the GPU it only queues work. With a
  /// delay, the connection keeps the activity itself, and delivers that of as many calls ago.
  void deliver(const float* pre_store, float* post_gsyn);
  /// Forgets past activity and returns any state to its start, as for a new sample.
  void restart();

  /// In the shape of a .npy file. `which` may also be another key that takes one, such as "bias".
  Values weights(const std::string& which = "weights") const;
  /// From packed floats on the host or the connection's device. Its clones and transposes follow.
  void set_weights(const ConstTensorView& values, const std::string& which = "weights");

  const std::string& route() const;
  /// Those of all the connections that were made with it.
  const std::vector<std::string>& warnings() const;

 private:
  friend class ConnectionGroup;
  Connection(std::shared_ptr<ConnectionGroup> group, std::size_t index) : group_(std::move(group)), index_(index) {}

  std::shared_ptr<ConnectionGroup> group_;
  std::size_t index_;
};

/// Several connections by name, which may be clones and transposes of each other. `params` are those of a model without
/// its layers: `connections` and, if wanted, `plugins` and `simulation` with dt, seed and weights_from.
std::map<std::string, Connection> connect(Context& context, const std::vector<Layer>& layers, const Params& params);

/// Widens the layers' halos to what those connections read. Call it before allocating the data stores.
void fit_halos(std::vector<Layer>& layers, const Params& params);

}  // namespace gsyn::embed
