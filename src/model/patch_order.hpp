#pragma once

// Weights as the patches of their pre neurons, which is how .pvp files hold them.

#include "files/formats/pvp_header.hpp"
#include "model/model.hpp"

namespace gsyn {

/// Gives nothing where the windows are not centred patches between two-dimensional layers.
std::optional<PatchOrder> patch_order_of(const WeightShape& shape, const Shape& pre, const Shape& post);
std::optional<PatchOrder> patch_order_of(const Model& model, const Connection& c);
/// The shape of the weights that have this order.
WeightShape shape_of(const PatchOrder& order);

/// Each of these takes or gives one weight set. Entries that the weights lack are 0.
std::vector<float> patches_as_stored(const PatchOrder& order, std::span<const float> patches);
std::vector<float> stored_as_patches(const PatchOrder& order, const WeightShape& shape, std::vector<float> stored);
/// The patches of the post neurons.
std::vector<float> transposed_patches(const PatchGeometry& geometry, std::span<const float> patches);
/// Whether each entry feeds a neuron.
std::vector<std::uint8_t> live_entries(const PatchGeometry& geometry);

PvpHeader header_of(const PatchGeometry& geometry, Index sets);
/// The first `sets` of a frame, which counts from the end if it is negative. The file is checked at once, and read on
/// each call. Shared patches are repeated where each neuron has its own.
std::function<std::vector<float>()> patch_file(const std::filesystem::path& path, const PatchGeometry& geometry,
                                               Index sets, Index frame);

}  // namespace gsyn
