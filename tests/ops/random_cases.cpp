#include "random_cases.hpp"

namespace gsyn::test {
namespace {

Index random_features(Dice& dice, Size size) {
  if (size == Size::large) return dice.pick<Index>({48, 64, 136});
  return dice.pick<Index>({1, 3, 4, 8, 8, 16, 16, 21, 24, 48, 72});
}

// A batch or none, the features, and then `space`.
Array zeros(Dice& dice, Index features, const Extents& space) {
  TensorShape shape{space, Format::nchw, dice.between(0, 3) > 0};
  shape.extents.insert(shape.extents.begin(), features);
  if (shape.batched) shape.extents.insert(shape.extents.begin(), dice.between(1, 3));
  return {shape};
}

Array per_feature(Index features) { return {{{features}, Format::nchw}}; }

Extents random_space(Dice& dice, Index least_rank, Size size) {
  if (size == Size::large)
    return dice.coin() ? Extents{dice.between(90, 120), dice.between(70, 90)} : Extents{dice.between(20, 30), 17, 19};
  Extents space(dice.between(least_rank, 3));
  const Index longest = std::array<Index, 4>{0, 70, 13, 6}.at(space.size());
  for (Index& length : space) length = dice.between(3, longest);
  return space;
}

// A window that fits `space`. A pooling window always holds a cell.
Options random_window(Dice& dice, const Extents& space, bool for_pooling) {
  Options options;
  const bool usual = dice.coin();
  const Index usual_stride = dice.between(1, 2);
  for (const Index cells : space) {
    WindowAxis axis{3, usual_stride, 1, dice.pick<Index>({0, 1, 1})};
    Index after = axis.padding;
    for (bool fits = usual; !fits;) {
      axis = {dice.pick<Index>({1, 2, 2, 3, 3, 4, 5}), dice.between(1, 3), dice.pick<Index>({1, 1, 1, 2, 3})};
      const Index most_padding = for_pooling ? axis.width() - 1 : axis.width();
      axis.padding = dice.between(0, most_padding);
      after = dice.coin() ? axis.padding : dice.between(0, most_padding);
      fits = axis.padding + cells + after >= axis.width();
    }
    for (const auto& [name, value] : std::map<std::string, Index>{{"kernel", axis.kernel},
                                                                  {"stride", axis.stride},
                                                                  {"dilation", axis.dilation},
                                                                  {"before", axis.padding},
                                                                  {"after", after}})
      options.lists[name].push_back(static_cast<double>(value));
  }
  if (dice.between(0, 5) == 0) options.lists["same"] = {1};
  return options;
}

Case conv_case(Dice& dice, Size size, Index groups, Index inputs, Index outputs) {
  const Extents space = random_space(dice, 1, size);
  Case made{random_window(dice, space, false), {{"x", zeros(dice, groups * inputs, space)}}};
  Extents filter = made.options.extents("kernel");
  filter.insert(filter.begin(), {groups * outputs, inputs});
  made.arrays.insert({{"weights", {{filter, Format::nchw}}}, {"bias", per_feature(groups * outputs)}});
  made.options.lists.insert(
      {{"groups", {static_cast<double>(groups)}}, {"multiplier", {static_cast<double>(outputs)}}});
  return made;
}

}  // namespace

Case random_bias(Dice& dice, Size size) {
  const Index features = random_features(dice, size);
  return {{}, {{"x", zeros(dice, features, random_space(dice, 0, size))}, {"bias", per_feature(features)}}};
}

Case random_conv(Dice& dice, Size size) {
  const auto groups = dice.pick<Index>({1, 1, 1, 2, 3});
  if (size == Size::large || dice.between(0, 4) == 0) {
    const auto inputs = dice.pick<Index>({16, 32, 36});
    return conv_case(dice, size, size == Size::large ? 1 : groups, inputs, dice.pick<Index>({32, 40, 68}));
  }
  const auto inputs = dice.pick<Index>({2, 3, 4, 8, 16});
  return conv_case(dice, size, groups, inputs, dice.pick<Index>({1, 5, 8, 16, 20}));
}

Case random_depthwise_conv(Dice& dice, Size size) {
  const Index features = random_features(dice, size);
  return conv_case(dice, size, features, 1, dice.pick<Index>({1, 1, 1, 2, 3}));
}

Case random_pool(Dice& dice, Size size) {
  const Extents space = random_space(dice, 1, size);
  Case made{random_window(dice, space, true), {{"x", zeros(dice, random_features(dice, size), space)}}};
  for (const char* flag : {"ceil_mode", "count_padding", "last_tie", "propagate_nan"})
    made.options.lists[flag] = {dice.coin() ? 1.0 : 0.0};
  return made;
}

Case random_lrn(Dice& dice, Size size) {
  return {{{{"size", {dice.pick({1.0, 2.0, 3.0, 3.0, 4.0, 5.0, 5.0, 9.0, 16.0, 17.0, 40.0})}},
            {"alpha", {dice.pick({1e-4, 0.5, 3.0})}},
            {"beta", {dice.pick({0.75, 0.75, 0.5, 1.0, 1.3})}},
            {"k", {dice.pick({1.0, 2.0, 0.25})}}}},
          {{"x", zeros(dice, dice.pick<Index>({2, 7, 8, 16, 48, 64, 136, 300, 520}), random_space(dice, 0, size))}}};
}

Case random_lp_pool(Dice& dice, Size size) {
  const auto features = dice.pick<Index>({3, 7, 8, 16, 48, 64, 136, 300, 520});
  const Index width = dice.between(0, 2) == 0 ? dice.between(1, features) : dice.between(2, 3);
  return {{{{"power", {dice.pick({1.0, 1.5, 2.0, 2.0, 2.0, 3.0, 7.5})}},
            {"width", {static_cast<double>(width)}},
            {"stride", {dice.pick({1.0, 1.0, 1.0, 2.0, 2.0, 3.0, 7.0})}}}},
          {{"x", zeros(dice, features, random_space(dice, 0, size))}}};
}

Case random_batch_norm(Dice& dice, Size size) {
  const Index features = random_features(dice, size);
  Case made{{{{"epsilon", {dice.pick({1e-5, 1e-3, 0.1})}}, {"momentum", {dice.pick({0.1, 0.6, 1.0})}}}},
            {{"x", zeros(dice, features, random_space(dice, 1, size))}}};
  for (const char* name : {"scale", "shift", "mean", "variance"}) made.arrays[name] = per_feature(features);
  return made;
}

Array random_array(Dice& dice, const TensorShape& shape, ElementType type) {
  // Sums of the int32 values are beyond float32, and within int32.
  const double range = is_floating(type) ? 1 : (type == ElementType::int8 ? 110 : 0x1p23 + 0x1p22);
  Array array{shape};
  for (double& value : array.values) {
    value = dice.value();
    value = rounded((value + dice.value() * 0x1p-24) * range, type);
  }
  return array;
}

Case random_case(Dice& dice, const Family& of, ElementType type, Size size) {
  Case made = of.draw(dice, size);
  made.arrays["dy"] = {of.y_shape(made)};
  for (auto& [name, array] : made.arrays) {
    array = random_array(dice, array.shape, type);
    if (name != "variance") continue;
    for (double& value : array.values) value = rounded(value + 1.25, type);
  }
  return made;
}

}  // namespace gsyn::test
