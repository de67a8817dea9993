#pragma once

#include "core/shape.hpp"
#include "gsyn/plugin.hpp"
#include "model/model.hpp"

namespace gsyn {

/// Throws InputError where a key contradicts itself.
Keys keys_of(const std::vector<plugin::Key>& keys);

/// Whether a plugin's name is fit for params, paths and checkpoints.
bool is_plain_name(std::string_view name);

/// What a plugin's type is built from, and the checks of what it makes of that.
class PluginParams final : public plugin::Params {
 public:
  PluginParams(const gsyn::Params& params, const Model& model, const Shape& shape)
      : params_(params), dt_(model.simulation.dt), shape_(shape) {}

  double number(const std::string& key) const override;
  Index integer(const std::string& key) const override;
  bool boolean(const std::string& key) const override;
  std::string choice(const std::string& key) const override;
  double dt() const override { return dt_; }
  std::vector<Index> shape() const override { return shape_.extents(); }
  [[noreturn]] void fail(const std::string& key, const std::string& message) const override {
    params_.fail(key, message);
  }

  /// Blames the plugin, and not the params.
  void require(bool holds, const std::string& otherwise) const;
  /// Lists of arrays: each within the limit, and all with plain names that differ.
  void require_arrays(const std::vector<std::vector<std::string>>& lists) const;

 private:
  void require_key(const std::string& key, std::initializer_list<Key::Kind> kinds) const;

  const gsyn::Params& params_;
  double dt_;
  Shape shape_;
};

}  // namespace gsyn
