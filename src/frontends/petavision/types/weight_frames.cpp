#include "frontends/petavision/types/weight_frames.hpp"

namespace gsyn {

WeightFrames WeightFrames::of(const Model& model, std::size_t connection, bool compressed) {
  const std::size_t first = model.owner_of(connection);
  const Connection& owner = model.connections[first];
  const std::optional<PatchOrder> order = patch_order_of(model, owner);
  if (!order) throw InputError("its windows are not the centred patches that a .pvp file holds");
  const bool turned = model.connections[connection].type == "transpose";
  PvpHeader header = header_of(turned ? order->geometry.transposed() : order->geometry, owner.sets);
  header.compressed = compressed;
  check_pvp_extents(header);
  return {first, *order, owner.lowered.weights->shape, turned, header};
}

void WeightFrames::append(PvpWriter& writer, double time,
                          const std::function<std::vector<float>(Index set)>& read) const {
  std::vector<float> all;
  for (Index set = 0; set < header.arbors; ++set) {
    std::vector<float> values = stored_as_patches(order, shape, read(set));
    if (turned) values = transposed_patches(order.geometry, values);
    all.insert(all.end(), values.begin(), values.end());
  }
  const PatchGeometry written = turned ? order.geometry.transposed() : order.geometry;
  writer.append_weights(time, all, written.shared ? std::vector<std::uint8_t>{} : live_entries(written));
}

std::optional<std::size_t> learning_array(const Connection& c, std::string_view name) {
  for (std::size_t i = 0; c.learning && i < c.learning->arrays.size(); ++i) {
    const Learning::Array& array = c.learning->arrays[i];
    if (array.name == name && array.kind == Learning::Array::Kind::weights) return Learning::first_array + i;
  }
  return std::nullopt;
}

}  // namespace gsyn
